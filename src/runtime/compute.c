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

// ---- Copies

void copy_into(Stream *stream, Tensor out, Tensor x) {
    x = repeated(x, out.rows);
    COPY(stream, out, x, {x.rows, out.stride, x.stride}, {x.columns, 1, 1});
}

Tensor copy_as(Stream *stream, Dtype dtype, Tensor x) {
    Tensor out = new_volume(stream, dtype, x.grid, x.columns);
    copy_into(stream, out, x);
    return out;
}

Tensor transpose_rows(Stream *stream, Tensor x, int64_t inner) {
    Tensor out = new_like(stream, x);
    int64_t outer = x.columns / inner;
    COPY(stream, out, x, {x.rows, out.stride, x.stride}, {inner, outer, 1}, {outer, 1, inner});
    return out;
}

// The elements from a pixel to its neighbour on each axis.
static Grid steps_of(Tensor tensor) {
    return grid_of(tensor.grid.height * tensor.grid.width * tensor.stride, tensor.grid.width * tensor.stride,
                   tensor.stride);
}

static Tensor from_pixel(Tensor tensor, Grid at) {
    int64_t row = (at.frames * tensor.grid.height + at.height) * tensor.grid.width + at.width;
    return rows_of(tensor, row, tensor.rows - row);
}

static void copy_region(Stream *stream, Tensor out, Grid out_origin, Tensor x, Grid x_origin, Grid x_steps, Grid size) {
    Grid out_steps = steps_of(out);
    COPY(stream, from_pixel(out, out_origin), from_pixel(x, x_origin), {size.frames, out_steps.frames, x_steps.frames},
         {size.height, out_steps.height, x_steps.height}, {size.width, out_steps.width, x_steps.width},
         {x.columns, 1, 1});
}

Tensor crop(Stream *stream, Tensor x, Grid origin, Grid size) {
    Tensor out = new_volume(stream, x.dtype, size, x.columns);
    copy_region(stream, out, grid_of(0, 0, 0), x, origin, steps_of(x), size);
    return out;
}

static Grid with_axis(Grid grid, int axis, int64_t value) {
    grid.axis[axis] = value;
    return grid;
}

Tensor pad_with_edges(Stream *stream, Tensor x, int axis, int64_t before, int64_t after) {
    int64_t length = x.grid.axis[axis];
    Tensor out = new_volume(stream, x.dtype, with_axis(x.grid, axis, before + length + after), x.columns);
    Grid zero = grid_of(0, 0, 0), standing_still = with_axis(steps_of(x), axis, 0);
    copy_region(stream, out, with_axis(zero, axis, before), x, zero, steps_of(x), x.grid);
    if (before > 0)
        copy_region(stream, out, zero, x, zero, standing_still, with_axis(x.grid, axis, before));
    if (after > 0)
        copy_region(stream, out, with_axis(zero, axis, before + length), x, with_axis(zero, axis, length - 1),
                    standing_still, with_axis(x.grid, axis, after));
    return out;
}

// The copy from `deep` to `wide`.
static CopyOp unfolding(Tensor wide, Tensor deep, Grid block, BlockOrder order) {
    Grid wide_steps = steps_of(wide), deep_steps = steps_of(deep);
    Grid channel_steps = order == FRAME_ROW_COLUMN ? grid_of(block.height * block.width, block.width, 1)
                                                   : grid_of(block.height * block.width, 1, block.height);
    CopyOp op = {.out = wide, .x = deep};
    for (int axis = 0; axis < AXES; axis++) {
        op.loops[op.depth++] =
            (CopyLoop){deep.grid.axis[axis], block.axis[axis] * wide_steps.axis[axis], deep_steps.axis[axis]};
        op.loops[op.depth++] = (CopyLoop){block.axis[axis], wide_steps.axis[axis], channel_steps.axis[axis]};
    }
    op.loops[op.depth++] = (CopyLoop){wide.columns, 1, grid_volume(block)};
    return op;
}

Tensor depth_to_space(Stream *stream, Tensor x, Grid block, BlockOrder order) {
    Tensor out = new_volume(stream, x.dtype, grid_times(x.grid, block), x.columns / grid_volume(block));
    LAUNCH(stream, COPY, copy, unfolding(out, x, block, order));
    return out;
}

Tensor space_to_depth(Stream *stream, Tensor x, Grid block, BlockOrder order) {
    Grid grid = grid_of(x.grid.frames / block.frames, x.grid.height / block.height, x.grid.width / block.width);
    Tensor out = new_volume(stream, x.dtype, grid, x.columns * grid_volume(block));
    CopyOp back = unfolding(x, out, block, order), op = {.out = out, .x = x, .depth = back.depth};
    for (int i = 0; i < op.depth; i++)
        op.loops[i] = (CopyLoop){back.loops[i].count, back.loops[i].x_step, back.loops[i].out_step};
    LAUNCH(stream, COPY, copy, op);
    return out;
}
