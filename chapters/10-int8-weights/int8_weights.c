// Chapter 10: the large linear layers are rotated and quantized as they load, and are then applied in 8 bits.
#include "chapters/chapters.h"
#include "runtime/counters.h"

// A smaller rotation spreads an outlier too little, and the fast kernels move codes 16 at a time.
enum { LEAST_ROTATION = 16 };

// The released widths all take the largest. 0 if none will do.
static int64_t group_for(int64_t inputs) {
    for (int64_t group = MAX_ROTATION; group >= LEAST_ROTATION && inputs <= MAX_INT8_DEPTH; group /= 4)
        if (inputs % group == 0)
            return group;
    return 0;
}

// The codes are made first and the bf16 weight last, so that freeing it leaves no hole in the arena.
static Int8Matrix quantize_weight(Weights layer, int64_t outputs, int64_t inputs) {
    Stream *stream = layer.stream;
    Int8Matrix weight = new_int8_matrix(stream, outputs, inputs, group_for(inputs));
    Scope scope = begin_scope(stream);
    Tensor original = load_weight(layer, "weight", SHAPE(outputs, inputs));
    double start = seconds_now();
    quantize_into(stream, weight, original);
    stream->load_seconds += seconds_now() - start;
    end_scope(stream, scope);
    return weight;
}

static Linear load_in_int8(Weights weights, const char *name, int64_t outputs, int64_t inputs, Bias bias) {
    Int8Counters *counters = &weights.stream->counters->int8;
    Weights layer = within(weights, "%s", name);
    if (is_int8_file(weights.checkpoint)) { // its maker has chosen which layers can bear it
        counters->layers_kept_by_file += !is_stored_in_int8(layer);
        return load_linear(weights, name, outputs, inputs, bias);
    }
    if (!group_for(inputs)) {
        counters->layers_kept_by_width++;
        return load_linear(weights, name, outputs, inputs, bias);
    }
    counters->quantized_layers++;
    Linear linear = int8_layer(quantize_weight(layer, outputs, inputs));
    linear.bias = load_bias(layer, outputs, bias);
    linear.socket = add_socket(layer, outputs, inputs, NO_TENSOR);
    return linear;
}

void int8_weights(Recipe *recipe) {
    recipe->seams.load_linear = load_in_int8;
    recipe->int8_files = INT8_FILES_FIRST;
}
