#include "weights/int8_file.h"

#include "runtime/counters.h"

enum { DEFAULT_GROUP = 256 };

static bool has_type(const StoredTensor *stored, const char *type) {
    return stored && strcmp(stored->type, type) == 0;
}

bool is_stored_in_int8(Weights layer) {
    return has_type(find_stored(layer, "weight"), "I8");
}

static void refuse_tensor(Weights layer, const char *leaf, const char *fault) {
    refuse(layer.stream->error, "%s: tensor %s%s %s. Use the released int8-convrot file, or the bf16 one",
           layer.checkpoint->path, layer.prefix, leaf, fault);
}

// A wrong rotation would give noise and no error, so nothing here is guessed.
static int64_t group_in(const cJSON *settings, Weights layer, int64_t inputs) {
    const char *format = cJSON_GetStringValue(json_at(settings, "format"));
    const cJSON *rotated = comfy_setting(settings, "convrot"), *size = comfy_setting(settings, "convrot_groupsize");
    if (!format || strcmp(format, "int8_tensorwise") != 0)
        refuse_tensor(layer, "comfy_quant", "is missing, or does not name the format int8_tensorwise");
    if (rotated && !cJSON_IsBool(rotated))
        refuse_tensor(layer, "comfy_quant", "has a convrot that is neither true nor false");
    if (!cJSON_IsTrue(rotated))
        return 1;
    double wanted = size ? cJSON_GetNumberValue(size) : DEFAULT_GROUP;
    for (int64_t group = 4; group <= MAX_ROTATION; group *= 4)
        if ((double)group == wanted && inputs % group == 0)
            return group;
    refuse_tensor(layer, "comfy_quant",
                  "needs a convrot_groupsize of 4, 16, 64 or 256 that divides the layer's inputs");
    return 1;
}

static int64_t read_group(Weights layer, int64_t inputs) {
    cJSON *settings = read_comfy_quant(layer);
    int64_t group = group_in(settings, layer, inputs);
    cJSON_Delete(settings);
    return group;
}

Int8Matrix load_int8_weight(Weights layer, int64_t outputs, int64_t inputs) {
    Stream *stream = layer.stream;
    double start = seconds_now();
    const StoredTensor *codes = find_stored(layer, "weight"), *scales = find_stored(layer, "weight_scale");
    int64_t scale_count = has_type(scales, "F32") ? shape_volume(scales->shape) : 0;
    if (!same_shape(codes->shape, SHAPE(outputs, inputs)))
        refuse(stream->error,
               "%s: tensor %sweight is %s, but the model's settings call for %s. Use unedited files from one release",
               layer.checkpoint->path, layer.prefix, shape_text(codes->shape).text,
               shape_text(SHAPE(outputs, inputs)).text);
    if (inputs > MAX_INT8_DEPTH)
        refuse_tensor(layer, "weight", "has more than 131071 inputs, whose sum could overflow");
    if (scale_count != 1 && (scale_count != outputs || scales->shape.size[0] != outputs))
        refuse_tensor(layer, "weight_scale", "is missing, or is not an F32 for each row or one for all");
    int64_t group = read_group(layer, inputs);
    if (!healthy(stream)) // one element, so that no later size can overflow
        return (Int8Matrix){{tensor_at(NULL, F32, 1, 1), tensor_at(NULL, I8, 1, 1)}, 1};

    Quantized weight;
    weight.scales = repeated(place(stream, tensor_at((void *)scales->data, F32, scale_count, 1)), outputs);
    weight.codes = place_mapped(stream, tensor_at((void *)codes->data, I8, outputs, inputs));
    name_weight(stream, weight.codes, layer.prefix, "weight");
    stream->counters->int8.stored_layers++;
    stream->load_seconds += seconds_now() - start;
    return (Int8Matrix){weight, group};
}
