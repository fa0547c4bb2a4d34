#include "runtime/op_facts.h"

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
