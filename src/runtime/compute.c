#include "runtime/compute.h"

Tensor new_like(Stream *stream, Tensor tensor) {
    return new_volume(stream, tensor.dtype, tensor.grid, tensor.columns);
}

Tensor filled(Stream *stream, Dtype dtype, int64_t rows, int64_t columns, float value) {
    return fill(stream, new_tensor(stream, dtype, rows, columns), value);
}

Tensor linear(Stream *stream, Tensor x, Tensor weight, Tensor bias) {
    return linear_into(stream, new_volume(stream, x.dtype, x.grid, weight.rows), x, weight, bias);
}

Tensor linear_into(Stream *stream, Tensor out, Tensor x, Tensor weight, Tensor bias) {
    LAUNCH(stream, LINEAR, linear, {out, x, weight, bias, .pinned = stream->pins_products});
    return out;
}

Tensor attention(Stream *stream, AttentionOp operands) {
    operands.out = present(operands.out) ? operands.out : new_like(stream, operands.q);
    LAUNCH(stream, ATTENTION, attention, operands);
    return operands.out;
}

Tensor normalise(Stream *stream, NormOp operands) {
    operands.out = new_like(stream, operands.x);
    if (!present(operands.index)) {
        operands.scale = repeated(operands.scale, operands.x.rows);
        operands.shift = repeated(operands.shift, operands.x.rows);
    }
    operands.group = operands.group ? operands.group : operands.x.columns;
    LAUNCH(stream, NORM, norm, operands);
    return operands.out;
}

Tensor rms_norm(Stream *stream, Tensor x, Tensor weight, float epsilon) {
    return normalise(stream, (NormOp){.x = x, .weight = weight, .group = weight.columns, .epsilon = epsilon});
}

Tensor multiply_add(Stream *stream, Tensor x, float offset, Tensor factor, Tensor addend) {
    Tensor out = new_like(stream, x);
    LAUNCH(stream, MULTIPLY_ADD, multiply_add,
           {out, x, repeated(factor, x.rows), repeated(addend, x.rows), .offset = offset});
    return out;
}

Tensor combined(Stream *stream, Tensor x, CombineFunction function, Tensor y) {
    Tensor out = new_like(stream, x);
    LAUNCH(stream, COMBINE, combine, {out, x, repeated(y, x.rows), function});
    return out;
}

Tensor sinusoids(Stream *stream, Dtype dtype, Tensor positions, Tensor frequencies) {
    Tensor out = new_tensor(stream, dtype, positions.rows, 2 * frequencies.columns);
    LAUNCH(stream, SINUSOIDS, sinusoids, {out, positions, frequencies});
    return out;
}

Tensor gather(Stream *stream, Tensor table, Tensor indices) {
    Tensor out = new_tensor(stream, table.dtype, indices.rows, table.columns);
    LAUNCH(stream, GATHER, gather, {out, table, indices});
    return out;
}

Tensor fill(Stream *stream, Tensor x, float value) {
    LAUNCH(stream, FILL, fill, {x, value});
    return x;
}

Tensor map(Stream *stream, Tensor x, MapFunction function, float a, float b) {
    LAUNCH(stream, MAP, map, {x, x, function, a, b});
    return x;
}

Tensor silu(Stream *stream, Tensor x) {
    return map(stream, x, MAP_SILU, 0, 0);
}

Tensor gelu(Stream *stream, Tensor x) {
    return map(stream, x, MAP_GELU, 0, 0);
}

Tensor affine(Stream *stream, Tensor x, float scale, float offset) {
    return map(stream, x, MAP_AFFINE, scale, offset);
}

Tensor combine(Stream *stream, Tensor x, CombineFunction function, Tensor y) {
    LAUNCH(stream, COMBINE, combine, {x, x, repeated(y, x.rows), function});
    return x;
}

Tensor add(Stream *stream, Tensor x, Tensor y) {
    return combine(stream, x, COMBINE_ADD, y);
}

Tensor multiply(Stream *stream, Tensor x, Tensor y) {
    return combine(stream, x, COMBINE_MULTIPLY, y);
}

Tensor rotate(Stream *stream, Tensor x, Tensor table, int64_t head_size) {
    LAUNCH(stream, ROPE, rope, {x, x, table, head_size});
    return x;
}
