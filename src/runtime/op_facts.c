#include "runtime/op_facts.h"

#include <stddef.h>

#include "runtime/numbers.h"
#include "runtime/sparse_shapes.h"

AttentionPath attention_path(const AttentionOp *op) {
    if (op->mask.rows > 1)
        return ATTENTION_DENSE_MASK;
    if (op->queries.count && present(op->mask))
        return ATTENTION_EXACT_PASS;
    return op->causal_window ? ATTENTION_CAUSAL : ATTENTION_FAST;
}

static int64_t attention_flops(const AttentionOp *op) {
    AttentionShape shape = attention_shape(op);
    int64_t pairs = attention_part(op).queries.count * attention_part(op).keys.count;
    if (op->causal_window) {
        int64_t window = smaller(op->causal_window, shape.queries);
        pairs = shape.queries * window - window * (window - 1) / 2;
    }
    return 4 * pairs * op->heads * shape.head_size;
}

static int64_t neighbourhood_flops(const NeighbourhoodOp *op) {
    int64_t keys = smaller(op->window.frames, op->range.total) * smaller(op->window.height, op->k.grid.height) *
                   smaller(op->window.width, op->k.grid.width);
    return 4 * op->q.rows * keys * op->q.columns;
}

int64_t op_flops(const Op *op) {
    switch (op->kind) {
    case OP_LINEAR: return 2 * op->linear.out.rows * op->linear.weight.rows * op->linear.weight.columns;
    case OP_INT8_LINEAR:
        return 2 * op->int8_linear.out.rows * op->int8_linear.out.columns * op->int8_linear.x.codes.columns;
    case OP_GATED_LINEAR: return 4 * op->gated_linear.out.rows * op->gated_linear.up.rows * op->gated_linear.up.columns;
    case OP_CONVOLUTION:
        return 2 * op->convolution.out.rows * op->convolution.weight.rows * op->convolution.weight.columns;
    case OP_ATTENTION: return attention_flops(&op->attention);
    case OP_CHOOSE_BLOCKS: return choose_blocks_flops(&op->choose_blocks);
    case OP_SPARSE_ATTENTION: return sparse_attention_flops(&op->sparse_attention);
    case OP_NEIGHBOURHOOD: return neighbourhood_flops(&op->neighbourhood);
    case OP_INT8_ATTENTION:
    case OP_FP4_ATTENTION: return quantized_attention_flops(&op->int8_attention);
    default: return 0;
    }
}

static int64_t copy_bytes(const CopyOp *op) {
    int64_t written = dtype_bytes(op->out.dtype), read = dtype_bytes(op->x.dtype);
    for (int i = 0; i < op->depth; i++) {
        written *= op->loops[i].count;
        read *= op->loops[i].x_step ? op->loops[i].count : 1;
    }
    return written + read;
}

static int64_t attention_bytes(const AttentionOp *op) {
    AttentionShape shape = attention_shape(op);
    AttentionPart part = attention_part(op);
    int64_t by_query = tensor_bytes(op->q) + (part.suspends ? 0 : tensor_bytes(op->out));
    int64_t by_key = tensor_bytes(op->k) + tensor_bytes(op->v) + tensor_bytes(op->mask);
    return by_query / shape.queries * part.queries.count + by_key / shape.keys * part.keys.count +
           (part.resumes + part.suspends) * tensor_bytes(op->state);
}

int64_t op_bytes(const Op *op) {
    int64_t bytes = 0;
    for (int i = 0; i < op_tensor_count(op->kind); i++)
        bytes += tensor_bytes(op->tensors[i]);
    Tensor out = op->tensors[0], input = op->tensors[1];
    switch (op->kind) {
    case OP_COPY: return copy_bytes(&op->copy);
    case OP_ATTENTION: return attention_bytes(&op->attention);
    case OP_ADD_NORM: return bytes + (present(op->add_norm.updates[0]) ? tensor_bytes(input) : 0); // written back
    case OP_SPARSE_ATTENTION: return sparse_attention_bytes(&op->sparse_attention);
    case OP_INT8_ATTENTION:
    case OP_FP4_ATTENTION: return bytes - (present(op->int8_attention.state) ? tensor_bytes(out) : 0);
    case OP_TAKE_FRAME: return 3 * tensor_bytes(out);
    case OP_BLEND:
    case OP_BLEND_PATCHES: // only the tile's part of the canvas is touched
        return tensor_bytes(input) + 2 * input.rows * input.columns * dtype_bytes(out.dtype);
    default: return bytes;
    }
}

Interval op_reach(const Op *op, int operand) {
    Tensor tensor = op->tensors[operand];
    if (op->kind != OP_COPY)
        return (Interval){0, (tensor.rows - 1) * tensor.stride + tensor.columns};
    Interval reach = {0, 1};
    for (const CopyLoop *loop = op->copy.loops; loop < op->copy.loops + op->copy.depth; loop++) {
        int64_t distance = (loop->count - 1) * (operand == 0 ? loop->out_step : loop->x_step);
        reach.first += smaller(distance, 0);
        reach.count += larger(distance, -distance);
    }
    return reach;
}

// The bytes of an Op that hold a run of its settings, from the field `first` to the field `last`, with no padding.
typedef struct {
    size_t start, end;
} Fields;
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are names
#define FIELDS(op, first, last)                                                                                        \
    { offsetof(Op, op.first), offsetof(Op, op.last) + sizeof((Op){0}.op.last) }
#define FIELD(op, name) FIELDS(op, name, name)

static const Fields SETTINGS[OP_KINDS][2] = {
    [OP_LINEAR] = {FIELD(linear, pinned)},
    [OP_ROTATE_QUANTIZE] = {FIELD(rotate_quantize, group)},
    [OP_CONVOLUTION] = {FIELDS(convolution, kernel, range)},
    [OP_ATTENTION] = {FIELDS(attention, heads, heads_first), FIELDS(attention, scale, keys)},
    [OP_BLOCK_MEANS] = {FIELDS(block_means, heads, heads_first), FIELDS(block_means, middle, length)},
    [OP_CHOOSE_BLOCKS] = {FIELDS(choose_blocks, heads, blocks)},
    [OP_SPARSE_ATTENTION] = {FIELDS(sparse_attention, heads, heads_first), FIELDS(sparse_attention, scale, middle)},
    [OP_NEIGHBOURHOOD] = {FIELDS(neighbourhood, heads, scale), FIELD(neighbourhood, range)},
    [OP_HEAD_MEANS] = {FIELDS(head_means, heads, heads.stacked), FIELD(head_means, tokens)},
    [OP_QUANTIZE_TILES] = {FIELDS(quantize_tiles, heads, heads.stacked), FIELDS(quantize_tiles, tokens, format)},
    [OP_INT8_ATTENTION] = {FIELDS(int8_attention, heads, heads.stacked), FIELDS(int8_attention, query_count, scale)},
    [OP_FP4_ATTENTION] = {FIELDS(fp4_attention, heads, heads.stacked), FIELDS(fp4_attention, query_count, scale)},
    [OP_NORM] = {FIELDS(norm, group, centre)},
    [OP_GROUP_NORM] = {FIELDS(group_norm, groups, epsilon)},
    [OP_MAP] = {FIELDS(map, function, b)},
    [OP_COMBINE] = {FIELD(combine, function)},
    [OP_MULTIPLY_ADD] = {FIELD(multiply_add, offset)},
    [OP_ROPE] = {FIELD(rope, head_size)},
    [OP_VOLUME_ROPE] = {FIELDS(volume_rope, pairs, origin)},
    [OP_COPY] = {FIELD(copy, depth), FIELD(copy, loops)},
    [OP_FILL] = {FIELD(fill, value)},
    [OP_NOISE] = {FIELDS(noise, key, origin)},
    [OP_PREDICT] = {FIELD(predict, sigma)},
    [OP_EULER] = {FIELDS(euler, sigma, next)},
    [OP_WEIGHTED_SUM] = {FIELD(weighted_sum, weights)},
    [OP_RESAMPLE] = {FIELD(resample, up), FIELDS(resample, ratio, offset)},
    [OP_ADD_NORM] = {FIELDS(add_norm, epsilon, rounds_once)},
    [OP_NORM_ROPE] = {FIELDS(norm_rope, pairs, rounds_once)},
    [OP_BLEND_PATCHES] = {FIELD(blend_patches, origin)},
    [OP_TAKE_FRAME] = {FIELD(take_frame, origin)},
    [OP_BLEND] = {FIELD(blend, origin)},
};

static bool same_tensor(Tensor a, Tensor b) {
    return a.data == b.data && a.dtype == b.dtype && a.rows == b.rows && a.columns == b.columns &&
           a.stride == b.stride && same_grid(a.grid, b.grid);
}

bool same_op(const Op *a, const Op *b) {
    bool same = a->kind == b->kind;
    for (int i = 0; same && i < op_tensor_count(a->kind); i++)
        same = same_tensor(a->tensors[i], b->tensors[i]);
    for (int i = 0; same && i < COUNT(SETTINGS[0]); i++) {
        Fields run = SETTINGS[a->kind][i];
        same = memcmp((const char *)a + run.start, (const char *)b + run.start, run.end - run.start) == 0;
    }
    return same;
}
