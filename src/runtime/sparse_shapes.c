#include "runtime/sparse_shapes.h"

_Static_assert((int)KEY_BLOCK == (int)KEY_TILE, "a block is one tile of the online softmax");

AttentionOp exact_form(const SparseAttentionOp *op) {
    return (AttentionOp){op->out,
                         op->q,
                         op->k,
                         op->v,
                         .state = op->state,
                         .heads = op->heads,
                         .key_heads = op->heads,
                         .heads_first = op->heads_first,
                         .scale = op->scale,
                         .queries = {0, op->queries},
                         .keys = {0, op->keys}};
}

// ---- Shapes

static bool has_shape(Tensor tensor, int64_t rows, int64_t columns) {
    return tensor.rows == rows && tensor.columns == columns;
}

static bool ends_by(Interval middle, int64_t tokens) {
    return middle.first >= 0 && middle.first + middle.count <= tokens;
}

bool block_means_fit(const BlockMeansOp *op) {
    if (op->heads < 1 || op->length < 1)
        return false;
    int64_t stacked = op->heads_first ? op->heads : 1;
    return op->x.rows % stacked == 0 && op->x.columns == op->out.columns * op->heads / stacked &&
           ends_by(op->middle, op->x.rows / stacked) &&
           op->out.rows == op->heads * runs_within(op->middle, op->length).count;
}

// A list has room for every block outside the middle, and for at least one within it.
static bool choice_fits(Tensor lists, Tensor bias, int64_t heads, Interval middle, int64_t blocks) {
    int64_t rows = heads * runs_within(middle, QUERY_GROUP).count, within = runs_within(middle, KEY_BLOCK).count;
    return rows > 0 && lists.dtype == I32 && lists.rows == rows && lists.columns > blocks - within &&
           lists.columns <= blocks && bias.dtype == F32 && has_shape(bias, rows, round_up(within, KEY_BLOCK));
}

bool choose_blocks_fits(const ChooseBlocksOp *op) {
    return ends_by(op->middle, op->blocks * KEY_BLOCK) &&
           choice_fits(op->out, op->bias, op->heads, op->middle, op->blocks) && op->query_means.rows == op->out.rows &&
           has_shape(op->key_means, op->heads * runs_within(op->middle, KEY_BLOCK).count, op->query_means.columns);
}

bool sparse_attention_fits(const SparseAttentionOp *op) {
    Op exact = {OP_ATTENTION, .attention = exact_form(op)};
    if (!op_is_well_formed(&exact) || !ends_by(op->middle, smaller(op->queries, op->keys)))
        return false;
    int64_t rows = op->heads * runs_within(op->middle, KEY_BLOCK).count;
    int64_t size = attention_shape(&exact.attention).head_size;
    return choice_fits(op->lists, op->bias, op->heads, op->middle, divide_up(op->keys, KEY_BLOCK)) &&
           has_shape(op->key_means, rows, size) && has_shape(op->value_means, rows, size);
}

// ---- Counts. Every list is as long as the next, so they follow from shapes, whichever blocks are chosen.

int64_t pairs_kept(const SparseAttentionOp *op) {
    int64_t blocks_skipped = divide_up(op->keys, KEY_BLOCK) - op->lists.columns;
    return op->heads * op->queries * op->keys - op->lists.rows * QUERY_GROUP * blocks_skipped * KEY_BLOCK;
}

int64_t choose_blocks_flops(const ChooseBlocksOp *op) {
    return 2 * op->query_means.rows * (op->key_means.rows / op->heads) * op->key_means.columns;
}

// A pooled term is computed for every block of the middle, even where its bias then blocks it.
int64_t sparse_attention_flops(const SparseAttentionOp *op) {
    int64_t pooled_pairs = op->lists.rows * QUERY_GROUP * (op->key_means.rows / op->heads);
    return 4 * (pairs_kept(op) + pooled_pairs) * op->key_means.columns;
}

int64_t sparse_attention_bytes(const SparseAttentionOp *op) {
    return op_bytes(&(Op){OP_ATTENTION, .attention = exact_form(op)}) + tensor_bytes(op->key_means) +
           tensor_bytes(op->value_means) + tensor_bytes(op->lists) + tensor_bytes(op->bias);
}
