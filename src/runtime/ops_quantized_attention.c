// The shapes that the ops of quantized attention require.
#include "runtime/op_facts.h"

_Static_assert((int)TILE_TOKENS == (int)KEY_TILE, "the exact pass must be able to go on after any tile");

static bool is_matrix(Tensor tensor, Dtype dtype, int64_t rows, int64_t columns) {
    return tensor.dtype == dtype && tensor.rows == rows && tensor.columns == columns;
}

static bool has_tokens(Tensor x, HeadLayout heads, int64_t tokens) {
    if (heads.count < 1 || heads.size < 1 || heads.size > MAX_QUANTIZED_HEAD || tokens < 1)
        return false;
    if (heads.stacked)
        return x.columns == heads.size && x.rows % heads.count == 0 && x.rows / heads.count >= tokens;
    return x.columns == heads.count * heads.size && x.rows >= tokens;
}

static bool are_means(Tensor means, HeadLayout heads) {
    return is_matrix(means, F32, heads.count, heads.size);
}

static bool are_tiles(Tensor tiles, TileFormat format, HeadLayout heads, int64_t tokens) {
    return is_matrix(tiles, U8, heads.count * tiles_for(tokens), tile_layout(format, heads.size).bytes);
}

bool head_means_fit(const HeadMeansOp *op) {
    return has_tokens(op->x, op->heads, op->tokens) && are_means(op->out, op->heads);
}

bool quantize_tiles_fits(const QuantizeTilesOp *op) {
    return has_tokens(op->x, op->heads, op->tokens) && are_means(op->means, op->heads) &&
           are_tiles(op->out, op->format, op->heads, op->tokens);
}

static bool scores_fit(const QuantizedAttentionOp *op, TileFormat queries, TileFormat keys) {
    HeadLayout heads = op->heads;
    bool can_suspend = is_matrix(op->state, F32, heads.count * op->query_count, heads.size + STATE_EXTRA) &&
                       op->key_count % KEY_TILE == 0;
    return has_tokens(op->out, heads, op->query_count) && op->key_count > 0 && op->scale > 0 &&
           are_tiles(op->queries, queries, heads, op->query_count) && are_tiles(op->keys, keys, heads, op->key_count) &&
           (!present(op->state) || can_suspend);
}

bool int8_attention_fits(const QuantizedAttentionOp *op) {
    return scores_fit(op, INT8_QUERIES, INT8_KEYS) && has_tokens(op->v, op->heads, op->key_count);
}

bool fp4_attention_fits(const QuantizedAttentionOp *op) {
    return scores_fit(op, FP4_QUERIES, FP4_KEYS) && are_means(op->v, op->heads) &&
           are_tiles(op->values, FP4_VALUES, op->heads, op->key_count);
}

int64_t quantized_attention_flops(const QuantizedAttentionOp *op) {
    return 4 * op->query_count * op->key_count * op->heads.count * op->heads.size;
}
