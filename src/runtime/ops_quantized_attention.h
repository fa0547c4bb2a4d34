// The ops of attention in 8 and 4 bits. Their operands are first cut into tiles and quantized, each tile by itself, so
// here a token's result does depend on its neighbours, and a NaN reaches every token of its tile.
#pragma once

#include "runtime/numbers.h"
#include "runtime/tensor.h"

enum { TILE_TOKENS = 64, FP4_BLOCK = 16, MAX_QUANTIZED_HEAD = 128, MEAN_SLICE = 128 };

typedef struct {
    int64_t count, size;
    bool stacked; // an operand is [count * tokens, size], not [tokens, count * size]
} HeadLayout;

// out[h][c] = the mean of head h's channel c over the first `tokens` tokens, summed by slices of MEAN_SLICE.
typedef struct {
    Tensor out; // F32 [heads.count, heads.size]
    Tensor x;
    HeadLayout heads;
    int64_t tokens;
} HeadMeansOp;

// Let y be a tile of x, less `means` if it holds keys or values, and with zeros past the last token. The tile's step is
// max |y| / 127, and all of its codes count in steps.
// - An INT8 code is the nearest whole number.
// - FP4 codes (E2M1) come in blocks of FP4_BLOCK, each times a scale (E4M3) that brings its largest to about 6.
// A query also has a shift: its dot product with `means`, the keys', which is what smoothing takes from its scores.
typedef enum {
    INT8_QUERIES, // INT8 codes, and shifts
    INT8_KEYS,    // INT8 codes
    FP4_QUERIES,  // INT8 codes of the tile's mean query, FP4 codes of what each query has beyond those, and shifts
    FP4_KEYS,     // both kinds of code
    FP4_VALUES,   // FP4 codes on their side: a row is a channel, and a block is of tokens
} TileFormat;

static inline bool holds_queries(TileFormat format) {
    return format == INT8_QUERIES || format == FP4_QUERIES;
}

typedef struct {
    int width;     // the head size, filled up with zeros to whole blocks
    int int8_rows; // of `width` codes
    int fp4_blocks, shift_count;
    int fp4_scales, int8_codes, shifts, step; // where each starts, in bytes. The FP4 codes come first, two to a byte
    int bytes;
} TileLayout;

static inline TileLayout tile_layout(TileFormat format, int64_t head_size) {
    TileLayout layout = {.width = (int)round_up(head_size, FP4_BLOCK)};
    layout.int8_rows = format == FP4_VALUES ? 0 : format == FP4_QUERIES ? 1 : TILE_TOKENS;
    layout.fp4_blocks = format == INT8_QUERIES || format == INT8_KEYS ? 0 : TILE_TOKENS * layout.width / FP4_BLOCK;
    layout.shift_count = holds_queries(format) ? TILE_TOKENS : 0;
    layout.fp4_scales = layout.fp4_blocks * FP4_BLOCK / 2;
    layout.int8_codes = layout.fp4_scales + layout.fp4_blocks;
    layout.shifts = layout.int8_codes + layout.int8_rows * layout.width;
    layout.step = layout.shifts + layout.shift_count * (int)sizeof(float);
    layout.bytes = (int)round_up(layout.step + (int)sizeof(float), 128); // a card's cache line
    return layout;
}

static inline int64_t tiles_for(int64_t tokens) {
    return divide_up(tokens, TILE_TOKENS);
}

// Quantizes the first `tokens` tokens of each head.
typedef struct {
    Tensor out; // U8 [heads.count * tiles, the layout's bytes]
    Tensor x;
    Tensor means; // F32 [heads.count, heads.size]
    HeadLayout heads;
    int64_t tokens;
    TileFormat format;
} QuantizeTilesOp;

// AttentionOp without a mask, for the first `query_count` queries and `key_count` keys.
//   INT8: a score is the codes' dot product, times both steps and `scale`. The rest is as in exact attention.
//   FP4:  the dot product is that of the FP4 codes, plus that of the mean query's and the key's INT8 codes. The softmax
//         weights are rounded to FP4 too, in blocks of keys, and the values get their means back at the end.
typedef struct {
    Tensor out;
    Tensor v;                     // INT8: the values. FP4: their means, F32 [heads.count, heads.size]
    Tensor queries, keys, values; // tiles; INT8 has none of values
    Tensor state; // or absent. If present, `out` is not written, and an AttentionOp can go on from the next key
    HeadLayout heads;
    int64_t query_count, key_count;
    float scale; // above 0
} QuantizedAttentionOp;
