#include "weights/weights.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "runtime/counters.h"
#include "runtime/json.h"
#include "runtime/layout.h"
#include "weights/synthetic.h"

Weights weights_of(Stream *stream, const Checkpoint *checkpoint, const char *name) {
    return within((Weights){stream, checkpoint, .prefix = ""}, "%s", name);
}

Weights within(Weights parent, const char *format, ...) {
    size_t used = strlen(parent.prefix);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(parent.prefix + used, sizeof parent.prefix - used - 1, format, arguments);
    va_end(arguments);
    if (parent.prefix[used])
        parent.prefix[strlen(parent.prefix)] = '.'; // the rest of the array is still zero
    return parent;
}

const StoredTensor *find_stored(Weights weights, const char *leaf) {
    char name[2 * MAX_NAME];
    snprintf(name, sizeof name, "%s%s", weights.prefix, leaf);
    return safetensors_find(&weights.checkpoint->file, name);
}

// FP8 codes are carried as plain bytes.
static Dtype dtype_of(const StoredTensor *stored) {
    return strcmp(stored->type, "F32") == 0 ? F32 : strcmp(stored->type, "F8_E4M3") == 0 ? U8 : BF16;
}

static const StoredTensor *find_checked(const Checkpoint *checkpoint, const char *name, Shape shape, Error *error) {
    const StoredTensor *stored = safetensors_find(&checkpoint->file, name);
    if (!stored)
        refuse(error, "%s has no tensor %s. Use the file as Lightricks released it", checkpoint->path, name);
    else if (!same_shape(stored->shape, shape))
        refuse(error, "%s: tensor %s is %s, but the model's settings call for %s. Use unedited files from one release",
               checkpoint->path, name, shape_text(stored->shape).text, shape_text(shape).text);
    else if (dtype_of(stored) == BF16 && strcmp(stored->type, "BF16") != 0)
        refuse(error, "%s: tensor %s is %s, but weights must be BF16 or F32, or F8_E4M3. Use the released bf16 file",
               checkpoint->path, name, stored->type);
    return failed(error) ? NULL : stored;
}

// The weight where it lies on the host. After a failure it is one element, so that no later size can overflow.
static Tensor on_host(Weights weights, const char *leaf, Shape shape) {
    Stream *stream = weights.stream;
    Synthetic *synthetic = weights.checkpoint->synthetic;
    char name[2 * MAX_NAME];
    snprintf(name, sizeof name, "%s%s", weights.prefix, leaf);
    const StoredTensor *stored = NULL;
    if (healthy(stream))
        stored = synthetic ? synthetic_weight(synthetic, name, shape, stream->device->computes, stream->error)
                           : find_checked(weights.checkpoint, name, shape, stream->error);
    if (!stored)
        return tensor_at(NULL, BF16, 1, 1);
    int64_t rows = shape.rank > 1 ? shape.size[0] : 1;
    return tensor_at((void *)stored->data, dtype_of(stored), rows, shape_volume(shape) / rows);
}

static Tensor load_as_stored(Weights weights, const char *name, Shape shape) {
    double start = seconds_now();
    Tensor stored = on_host(weights, name, shape);
    Tensor weight = (weights.checkpoint->synthetic ? place : place_mapped)(weights.stream, stored);
    weights.stream->load_seconds += seconds_now() - start;
    return name_weight(weights.stream, weight, weights.prefix, name);
}

bool is_fp8(Weights weights, const char *name) {
    const StoredTensor *stored = find_stored(weights, name);
    return stored && dtype_of(stored) == U8;
}

cJSON *read_comfy_quant(Weights layer) {
    enum { MAX_BYTES = 4096 };
    const StoredTensor *text = find_stored(layer, "comfy_quant");
    bool readable = text && strcmp(text->type, "U8") == 0 && text->bytes <= MAX_BYTES;
    return readable ? json_parse(text->data, text->bytes, NULL, layer.stream->error) : NULL;
}

// ComfyUI looks in both places.
const cJSON *comfy_setting(const cJSON *settings, const char *key) {
    return json_at(settings, key) ? json_at(settings, key) : json_at(json_at(settings, "params"), key);
}

static void check_fp8_format(Weights layer) {
    cJSON *settings = read_comfy_quant(layer);
    const char *format = cJSON_GetStringValue(json_at(settings, "format"));
    if (!format || strcmp(format, "float8_e4m3fn") != 0 || cJSON_IsTrue(comfy_setting(settings, "convrot")))
        refuse(layer.stream->error,
               "%s: tensor %scomfy_quant does not name the format float8_e4m3fn without a rotation, the one FP8 that "
               "this build reads. Use the released FP8 file, or the bf16 one",
               layer.checkpoint->path, layer.prefix);
    cJSON_Delete(settings);
}

// The files also hold an `input_scale`, for those who multiply in FP8. We do not.
Fp8Weight load_fp8(Weights weights, const char *name, Shape shape) {
    char scale[MAX_NAME];
    snprintf(scale, sizeof scale, "%s_scale", name);
    if (find_stored(weights, "comfy_quant"))
        check_fp8_format(weights);
    Fp8Weight weight = {.codes = load_as_stored(weights, name, shape)};
    const StoredTensor *stored = find_stored(weights, scale);
    if (stored)
        weight.scale = load_as_stored(weights, scale, stored->shape.rank == 1 ? SHAPE(1) : (Shape){0});
    return weight;
}

Tensor widen_fp8(Stream *stream, Fp8Weight weight) {
    Tensor out = new_tensor(stream, stream->precision, weight.codes.rows, weight.codes.columns);
    LAUNCH(stream, WIDEN_FP8, widen_fp8, {out, weight.codes, weight.scale});
    return out;
}

Tensor load_weight(Weights weights, const char *name, Shape shape) {
    if (!is_fp8(weights, name))
        return load_as_stored(weights, name, shape);
    Scope scope = begin_scope(weights.stream);
    return end_scope_keeping(weights.stream, scope, widen_fp8(weights.stream, load_fp8(weights, name, shape)));
}

Tensor load_rows(Weights weights, const char *name, Shape shape, const int32_t *rows, int64_t count) {
    Stream *stream = weights.stream;
    Scope scope = begin_scope(stream);
    Tensor table = on_host(weights, name, shape);
    if (table.dtype == U8)
        refuse(stream->error, "%s: %s%s is FP8, which a table cannot be. Use the released bf16 file",
               weights.checkpoint->path, weights.prefix, name);
    Tensor chosen = new_tensor(stream, table.dtype, count, table.columns);
    for (int64_t i = 0; i < count && healthy(stream); i++) {
        if (rows[i] < 0 || rows[i] >= table.rows)
            refuse(stream->error, "%s: %s%s has no row %" PRId32 ". Use the file as Lightricks released it",
                   weights.checkpoint->path, weights.prefix, name, rows[i]);
        upload_into(stream, rows_of(chosen, i, 1), rows_of(table, rows[i], 1).data);
    }
    return end_scope_keeping(stream, scope, copy_as(stream, stream->precision, chosen));
}
