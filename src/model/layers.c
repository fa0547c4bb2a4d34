#include "model/layers.h"

#include <math.h>

Linear int8_layer(Int8Matrix weight) {
    return (Linear){weight.quantized.codes, .int8 = weight};
}

Tensor load_bias(Weights layer, int64_t outputs, Bias bias) {
    if (bias)
        return load_weight(layer, "bias", SHAPE(outputs));
    if (find_stored(layer, "bias"))
        refuse(layer.stream->error,
               "%s has tensor %sbias, but by the model's settings that layer has none. Use unedited files from one "
               "release",
               layer.checkpoint->path, layer.prefix);
    return NO_TENSOR;
}

Linear load_linear(Weights weights, const char *name, int64_t outputs, int64_t inputs, Bias bias) {
    weights = within(weights, "%s", name);
    Linear layer = {0};
    if (is_fp8(weights, "weight")) {
        Fp8Weight stored = load_fp8(weights, "weight", SHAPE(outputs, inputs));
        layer = (Linear){stored.codes, .fp8_scale = stored.scale};
    } else if (is_stored_in_int8(weights)) {
        layer = int8_layer(load_int8_weight(weights, outputs, inputs));
    } else {
        layer.weight = load_weight(weights, "weight", SHAPE(outputs, inputs));
    }
    layer.bias = load_bias(weights, outputs, bias);
    layer.socket = add_socket(weights, outputs, inputs, layer.weight);
    return layer;
}

Tensor weight_of(Stream *stream, Linear layer) {
    return layer.weight.dtype == U8 ? widen_fp8(stream, (Fp8Weight){layer.weight, layer.fp8_scale}) : layer.weight;
}

Tensor apply(Stream *stream, Linear layer, Tensor x) {
    Scope scope = begin_scope(stream);
    Tensor out = layer.int8.group ? int8_linear(stream, x, share_input(stream, layer, x).int8, layer.int8, layer.bias)
                                  : linear(stream, x, weight_of(stream, layer), layer.bias);
    return add_side_paths(stream, layer.socket, x, end_scope_keeping(stream, scope, out));
}

SharedInput share_input(Stream *stream, Linear first, Tensor x) {
    if (!first.int8.group)
        return (SharedInput){.x = x};
    return (SharedInput){x, quantize_into(stream, new_int8_matrix(stream, x.rows, x.columns, first.int8.group), x)};
}

Tensor apply_to_shared(Stream *stream, Linear layer, SharedInput input) {
    if (layer.int8.group && layer.int8.group == input.int8.group)
        return add_side_paths(stream, layer.socket, input.x,
                              int8_linear(stream, input.x, input.int8, layer.int8, layer.bias));
    return apply(stream, layer, input.x);
}

void apply_into(Stream *stream, Tensor out, Linear layer, Tensor x) {
    Scope scope = begin_scope(stream);
    linear_into(stream, out, x, weight_of(stream, layer), layer.bias);
    end_scope(stream, scope);
}

Convolution load_convolution(Weights weights, const char *name, Shape shape, Bias bias) {
    weights = within(weights, "%s", name);
    Convolution layer = {.weight = load_weight(weights, "weight", shape), .dilation = 1};
    layer.bias = load_bias(weights, shape.size[0], bias);
    for (int axis = 0; axis < AXES; axis++) {
        layer.kernel.axis[axis] = 2 + axis < shape.rank ? shape.size[2 + axis] : 1;
        layer.before.axis[axis] = layer.kernel.axis[axis] / 2;
    }
    return layer;
}

Tensor convolve(Stream *stream, Convolution layer, Tensor x) {
    return convolve_frames(stream, layer, x, (Interval){0, x.grid.frames}, x.grid.frames);
}

Tensor convolve_frames(Stream *stream, Convolution layer, Tensor x, Interval frames, int64_t total) {
    Tensor out = new_volume(stream, x.dtype, grid_of(frames.count, x.grid.height, x.grid.width), layer.weight.rows);
    LAUNCH(stream, CONVOLUTION, convolution,
           {out, x, layer.weight, layer.bias, layer.kernel, layer.before, layer.dilation, layer.time_padding,
            layer.space_padding, .range = {frames.first, total}});
    return out;
}

Statistics load_statistics(Weights vae, int64_t channels) {
    Tensor mean = load_weight(vae, "per_channel_statistics.mean-of-means", SHAPE(channels));
    return (Statistics){mean, load_weight(vae, "per_channel_statistics.std-of-means", SHAPE(channels))};
}

Tensor unstandardise(Stream *stream, Statistics statistics, Tensor latent) {
    return multiply_add(stream, latent, 0, statistics.deviation, statistics.mean);
}

Tensor standardise(Stream *stream, Statistics statistics, Tensor x) {
    combine(stream, x, COMBINE_SUBTRACT, statistics.mean);
    return combine(stream, x, COMBINE_DIVIDE, statistics.deviation);
}

Tensor replacing(Stream *stream, Tensor x, Tensor next) {
    discard(stream, x);
    return next;
}

Tensor counting(Stream *stream, int64_t first, int64_t count) {
    Scope scope = begin_scope(stream);
    float *values = host_floats(stream, count);
    for (int64_t i = 0; values && i < count; i++)
        values[i] = (float)(first + i);
    return end_scope_keeping(stream, scope, upload(stream, values, count, 1));
}

TimeEmbedder load_time_embedder(Weights weights, const char *first, const char *second, int64_t width) {
    enum { FREQUENCIES = TIME_FEATURES / 2 };
    float frequencies[FREQUENCIES];
    for (int j = 0; j < FREQUENCIES; j++)
        frequencies[j] = (float)pow(10000, -(double)j / FREQUENCIES);
    TimeEmbedder embedder = {.frequencies = upload(weights.stream, frequencies, 1, FREQUENCIES)};
    embedder.first = load_linear(weights, first, width, TIME_FEATURES, WITH_BIAS);
    embedder.second = load_linear(weights, second, width, width, WITH_BIAS);
    return embedder;
}

Tensor embed_time(Stream *stream, TimeEmbedder embedder, Tensor timesteps) {
    Scope scope = begin_scope(stream);
    Tensor features = sinusoids(stream, stream->precision, timesteps, embedder.frequencies);
    Tensor hidden = silu(stream, apply(stream, embedder.first, features));
    return end_scope_keeping(stream, scope, apply(stream, embedder.second, hidden));
}
