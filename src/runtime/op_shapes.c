// The shapes that each op requires. Sizes come from users' files, so a mismatch must be an error, not a stray access.
#include "runtime/numbers.h"
#include "runtime/op_facts.h"
#include "runtime/sparse_shapes.h"

static bool has_shape(Tensor tensor, int64_t rows, int64_t columns) {
    return tensor.rows == rows && tensor.columns == columns;
}

static bool absent_or(Tensor tensor, int64_t rows, int64_t columns) {
    return !present(tensor) || has_shape(tensor, rows, columns);
}

static bool alike(Tensor a, Tensor b) {
    return has_shape(a, b.rows, b.columns);
}

static bool divides(int64_t part, int64_t whole) {
    return part > 0 && whole % part == 0;
}

static bool linear_fits(const LinearOp *op) {
    return op->x.rows == op->out.rows && has_shape(op->weight, op->out.columns, op->x.columns) &&
           op->weight.dtype != U8 && absent_or(op->bias, 1, op->out.columns);
}

static bool is_quantized(Quantized matrix, int64_t rows, int64_t columns) {
    return has_shape(matrix.codes, rows, columns) && matrix.codes.dtype == I8 && has_shape(matrix.scales, rows, 1) &&
           matrix.scales.dtype == F32;
}

static bool rotate_quantize_fits(const RotateQuantizeOp *op) {
    return is_quantized((Quantized){op->scales, op->codes}, op->x.rows, op->x.columns) && is_rotation_size(op->group) &&
           divides(op->group, op->x.columns);
}

static bool int8_linear_fits(const Int8LinearOp *op) {
    int64_t depth = op->x.codes.columns;
    return depth > 0 && depth <= MAX_INT8_DEPTH && is_quantized(op->x, op->out.rows, depth) &&
           is_quantized(op->weight, op->out.columns, depth) && absent_or(op->bias, 1, op->out.columns);
}

static bool convolution_fits(const ConvolutionOp *op) {
    return op->x.grid.height == op->out.grid.height && op->x.grid.width == op->out.grid.width &&
           has_shape(op->weight, op->out.columns, op->x.columns * grid_volume(op->kernel)) &&
           absent_or(op->bias, 1, op->out.columns);
}

static bool within(Interval part, int64_t whole) {
    return part.first >= 0 && part.count > 0 && part.first + part.count <= whole;
}

static bool attention_part_fits(const AttentionOp *op, AttentionShape shape) {
    AttentionPart part = attention_part(op);
    if (!op->queries.count && !op->keys.count)
        return true;
    bool has_state = has_shape(op->state, op->heads * part.queries.count, shape.head_size + STATE_EXTRA);
    return !op->causal_window && within(part.queries, shape.queries) && within(part.keys, shape.keys) &&
           part.keys.first % KEY_TILE == 0 && (!part.suspends || part.keys.count % KEY_TILE == 0) &&
           (!(part.resumes || part.suspends) || (has_state && op->state.dtype == F32));
}

static bool attention_fits(const AttentionOp *op) {
    if (!divides(op->key_heads, op->heads) || !divides(op->heads, op->heads_first ? op->q.rows : op->q.columns))
        return false;
    AttentionShape shape = attention_shape(op);
    return attention_part_fits(op, shape) && alike(op->out, op->q) && alike(op->k, op->v) &&
           op->k.columns == shape.head_size * (op->heads_first ? 1 : op->key_heads) &&
           (absent_or(op->mask, 1, shape.keys) || has_shape(op->mask, shape.queries, shape.keys));
}

static bool neighbourhood_fits(const NeighbourhoodOp *op) {
    Grid bare = grid_of(op->k.grid.frames, op->k.grid.height, op->q.grid.width);
    return alike(op->out, op->q) && (same_grid(op->v.grid, op->k.grid) || same_grid(op->v.grid, bare)) &&
           op->k.columns == op->q.columns && op->v.columns == op->q.columns && divides(op->heads, op->q.columns) &&
           op->k.grid.height == op->q.grid.height && op->k.grid.width == op->q.grid.width + 2 * op->key_margin;
}

// Whether `values` has a row for each of x's, directly or through the index.
static bool serves(Tensor values, Tensor index, Tensor x) {
    return present(index) ? has_shape(index, x.rows, 1) && values.columns == x.columns : alike(values, x);
}

static bool norm_fits(const NormOp *op) {
    return alike(op->out, op->x) && divides(op->group, op->x.columns) && absent_or(op->weight, 1, op->group) &&
           alike(op->scale, op->shift) && (!present(op->scale) || serves(op->scale, op->index, op->x));
}

static bool rope_fits(const RopeOp *op) {
    return alike(op->out, op->x) && divides(2, op->head_size) && divides(op->head_size, op->x.columns) &&
           (alike(op->table, op->x) || has_shape(op->table, op->x.rows, op->head_size));
}

static bool rotation_fits(Tensor out, Tensor table, Grid pairs, Grid origin) {
    bool fits = divides(table.columns, out.columns) && table.columns == 2 * (pairs.frames + pairs.height + pairs.width);
    for (int axis = 0; axis < AXES; axis++)
        fits = fits && origin.axis[axis] + out.grid.axis[axis] <= table.rows;
    return fits;
}

static bool norm_rope_fits(const NormRopeOp *op) {
    Grid out = op->out.grid, x = op->x.grid;
    return rotation_fits(op->out, op->table, op->pairs, op->origin) && has_shape(op->weight, 1, op->table.columns) &&
           op->out.columns == op->x.columns && out.frames == x.frames && out.height == x.height &&
           out.width >= x.width && (out.width - x.width) % 2 == 0;
}

static bool add_norm_fits(const AddNormOp *op) {
    Tensor x = op->x;
    return alike(op->out, x) && op->out.dtype == x.dtype && absent_or(op->updates[0], x.rows, x.columns) &&
           (!present(op->updates[1]) || alike(op->updates[1], op->updates[0])) && absent_or(op->weight, 1, x.columns) &&
           absent_or(op->factor, 1, x.columns) && alike(op->factor, op->shift);
}

static bool take_frame_fits(const TakeFrameOp *op) {
    bool fits = op->out.dtype == F32 && op->canvas.dtype == F32 && op->out.columns == op->canvas.columns;
    for (int axis = 0; axis < AXES; axis++)
        fits = fits && op->origin.axis[axis] + op->out.grid.axis[axis] <= op->canvas.grid.axis[axis];
    return fits;
}

// The loops may start anywhere in a tensor's first row, but must not run past its last.
static bool copy_fits(const CopyOp *op) {
    int64_t last_out = 0, last_x = 0;
    for (int i = 0; i < op->depth; i++) {
        if (op->loops[i].count < 1)
            return false;
        last_out += (op->loops[i].count - 1) * op->loops[i].out_step;
        last_x += (op->loops[i].count - 1) * larger(op->loops[i].x_step, 0);
    }
    return last_out < (op->out.rows - 1) * op->out.stride + op->out.columns &&
           last_x < (op->x.rows - 1) * op->x.stride + op->x.columns;
}

static bool blend_fits(const BlendOp *op, int64_t patch) {
    Grid pixels = grid_times(op->tile.grid, grid_of(1, patch, patch));
    bool fits = op->tile.columns == op->out.columns * patch * patch && pixels.frames <= op->out.grid.frames;
    for (int axis = 0; axis < AXES; axis++)
        fits = fits && has_shape(op->weights[axis], 1, pixels.axis[axis]) &&
               (axis == TIME || op->origin.axis[axis] + pixels.axis[axis] <= op->out.grid.axis[axis]);
    return fits;
}

// Whether tensors 1 to `count` have the shape of the output.
static bool inputs_match(const Op *op, int count) {
    bool match = true;
    for (int i = 1; i <= count; i++)
        match = match && alike(op->tensors[i], op->tensors[0]);
    return match;
}

static bool weighted_sum_fits(const WeightedSumOp *op) {
    bool fits = alike(op->terms[0], op->out) && absent_or(op->weights_on_device, 1, MAX_TERMS);
    for (int i = 1; i < MAX_TERMS; i++)
        fits = fits && (!present(op->terms[i]) || alike(op->terms[i], op->terms[i - 1]));
    return fits;
}

bool op_is_well_formed(const Op *op) {
    Tensor out = op->tensors[0];
    if (out.rows < 1 || out.columns < 1)
        return false;
    switch (op->kind) {
    case OP_LINEAR: return linear_fits(&op->linear);
    case OP_ROTATE_QUANTIZE: return rotate_quantize_fits(&op->rotate_quantize);
    case OP_INT8_LINEAR: return int8_linear_fits(&op->int8_linear);
    case OP_CONVOLUTION: return convolution_fits(&op->convolution);
    case OP_ATTENTION: return attention_fits(&op->attention);
    case OP_BLOCK_MEANS: return block_means_fit(&op->block_means);
    case OP_CHOOSE_BLOCKS: return choose_blocks_fits(&op->choose_blocks);
    case OP_SPARSE_ATTENTION: return sparse_attention_fits(&op->sparse_attention);
    case OP_NEIGHBOURHOOD: return neighbourhood_fits(&op->neighbourhood);
    case OP_HEAD_MEANS: return head_means_fit(&op->head_means);
    case OP_QUANTIZE_TILES: return quantize_tiles_fits(&op->quantize_tiles);
    case OP_INT8_ATTENTION: return int8_attention_fits(&op->int8_attention);
    case OP_FP4_ATTENTION: return fp4_attention_fits(&op->fp4_attention);
    case OP_NORM: return norm_fits(&op->norm);
    case OP_GROUP_NORM:
        return inputs_match(op, 1) && divides(op->group_norm.groups, out.columns) &&
               has_shape(op->group_norm.weight, 1, out.columns) && has_shape(op->group_norm.bias, 1, out.columns);
    case OP_MAP: return inputs_match(op, 1);
    case OP_COMBINE:
        return inputs_match(op, 1) && op->combine.y.rows == out.rows && divides(op->combine.y.columns, out.columns);
    case OP_MULTIPLY_ADD:
        return inputs_match(op, 1) && alike(op->multiply_add.addend, out) &&
               serves(op->multiply_add.factor, op->multiply_add.index, out);
    case OP_SINUSOIDS: return has_shape(out, op->sinusoids.positions.rows, 2 * op->sinusoids.frequencies.columns);
    case OP_ROPE: return rope_fits(&op->rope);
    case OP_VOLUME_ROPE:
        return inputs_match(op, 1) &&
               rotation_fits(op->volume_rope.x, op->volume_rope.table, op->volume_rope.pairs, op->volume_rope.origin);
    case OP_COPY: return copy_fits(&op->copy);
    case OP_GATHER: return has_shape(out, op->gather.indices.rows, op->gather.table.columns);
    case OP_WIDEN_FP8:
        return inputs_match(op, 1) && op->widen_fp8.codes.dtype == U8 && op->widen_fp8.scale.dtype != U8 &&
               absent_or(op->widen_fp8.scale, 1, 1);
    case OP_LERP: return inputs_match(op, 2) && has_shape(op->lerp.weight, out.rows, 1);
    case OP_PREDICT: return inputs_match(op, 2) && has_shape(op->predict.denoise_mask, out.rows, 1);
    case OP_EULER: return inputs_match(op, present(op->euler.noise) ? 3 : 2);
    case OP_WEIGHTED_SUM: return weighted_sum_fits(&op->weighted_sum);
    case OP_MOMENTS: return has_shape(out, 1, MOMENTS) && out.dtype == F32 && present(op->moments.x);
    case OP_RESAMPLE: return op->resample.x.columns == out.columns && op->resample.ratio > 0;
    case OP_SNAKE:
        return inputs_match(op, 1) && has_shape(op->snake.alpha, 1, out.columns) &&
               has_shape(op->snake.beta, 1, out.columns);
    case OP_BLEND: return blend_fits(&op->blend, 1);
    case OP_ADD_NORM: return add_norm_fits(&op->add_norm);
    case OP_NORM_ROPE: return norm_rope_fits(&op->norm_rope);
    case OP_SWIGLU: return inputs_match(op, 2);
    case OP_GATED_LINEAR:
        return linear_fits(&(LinearOp){out, op->gated_linear.x, .weight = op->gated_linear.gate}) &&
               alike(op->gated_linear.up, op->gated_linear.gate);
    case OP_BLEND_PATCHES: return blend_fits(&op->blend_patches, PATCH_SIDE);
    case OP_TAKE_FRAME: return take_frame_fits(&op->take_frame);
    case OP_YUV:
        return op->yuv.rgb.columns == 3 && 2 * out.rows * out.columns == 3 * op->yuv.rgb.rows &&
               absent_or(op->yuv.alarm, 1, 1);
    case OP_FILL:
    case OP_NOISE: return true;
    case OP_KINDS: break;
    }
    return false;
}
