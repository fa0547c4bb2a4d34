// How a kernel finds one head's tokens, and reads a quantized tile.
#pragma once

#include "kernels/shared/elements.h"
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
