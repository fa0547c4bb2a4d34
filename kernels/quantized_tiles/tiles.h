// How a kernel finds one head's tokens, and reads a quantized tile.
#pragma once

#include "kernels/attention/softmax.h"
#include "kernels/shared/minifloats.h"

// The first `tokens` tokens of one head, as [tokens, head size].
static inline Tensor tokens_of(Tensor x, HeadLayout heads, int64_t head, int64_t tokens) {
    x.data = heads.stacked ? address_of(x, head * (x.rows / heads.count), 0) : address_of(x, 0, head * heads.size);
    x.rows = tokens;
    x.columns = heads.size;
    return x;
}

static inline uint8_t *tile_address(Tensor tiles, int64_t tokens, int64_t head, int64_t index) {
    return (uint8_t *)tiles.data + (head * tiles_for(tokens) + index) * tiles.stride;
}

typedef struct {
    const uint8_t *bytes;
    TileLayout layout;
} QuantizedTile;

static inline float step_of(QuantizedTile tile) {
    return load_element(tile.bytes + tile.layout.step, F32, 0);
}

static inline float shift_of(QuantizedTile tile, int64_t row) {
    return load_element(tile.bytes + tile.layout.shifts, F32, row);
}

static inline const int8_t *int8_row(QuantizedTile tile, int64_t row) {
    return (const int8_t *)tile.bytes + tile.layout.int8_codes + row * tile.layout.width;
}

static inline int32_t int8_dot_product(const int8_t *a, const int8_t *b, int64_t count) {
    int32_t sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

// The tile's FP4 code number `index` times its block's scale, which is exact.
static inline float fp4_at(QuantizedTile tile, int64_t index) {
    float scale = value_in(E4M3, tile.bytes[tile.layout.fp4_scales + index / FP4_BLOCK]);
    return e2m1_value(tile.bytes[index / 2] >> index % 2 * 4) * scale;
}

// ---- What INT8 and FP4 attention share round their online softmax: their tiles, and how a query ends

// The tile that holds a query, a key or a value.
static inline QuantizedTile tile_with(const QuantizedAttentionOp *op, TileFormat format, int64_t head, int64_t token) {
    bool of_queries = holds_queries(format);
    Tensor tiles = of_queries ? op->queries : format == FP4_VALUES ? op->values : op->keys;
    return (QuantizedTile){tile_address(tiles, of_queries ? op->query_count : op->key_count, head, token / TILE_TOKENS),
                           tile_layout(format, op->heads.size)};
}

// What turns a dot product of two tiles' codes into a score.
static inline float score_factor(const QuantizedAttentionOp *op, QuantizedTile queries, QuantizedTile keys) {
    return op->scale * step_of(queries) * step_of(keys);
}

static inline Tensor state_of_head(const QuantizedAttentionOp *op, int64_t head) {
    Tensor state = op->state;
    state.data = address_of(state, head * op->query_count, 0);
    state.rows = op->query_count;
    return state;
}

// Smoothing took the same from all of a query's scores. The keys to come are not smoothed, so a maximum that is handed
// on gets it back.
static inline float unsmoothed(const QuantizedAttentionOp *op, QuantizedTile queries, int64_t query, float maximum) {
    return fmaf(shift_of(queries, query % TILE_TOKENS), op->scale, maximum);
}

static inline void end_query(const QuantizedAttentionOp *op, QuantizedTile queries, int64_t head, int64_t query,
                             const Softmax *softmax) {
    if (!present(op->state)) {
        softmax_finish(softmax, tokens_of(op->out, op->heads, head, op->query_count), query);
        return;
    }
    float *state = (float *)address_of(state_of_head(op, head), query, 0);
    memcpy(state, softmax->output, (size_t)op->heads.size * sizeof *state);
    state[op->heads.size] = unsmoothed(op, queries, query, softmax->maximum);
    state[op->heads.size + 1] = softmax->sum;
}
