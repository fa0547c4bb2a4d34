// What the INT8 and FP4 rungs share on a card.
//
// In bytes, the narrow mma instructions want their operands just where the bf16 one does. So codes lie in the tiles of
// fragments.cuh as if each two bytes were a bf16, and are read by the same ldmatrix.
#pragma once

#include "kernels/attention/pipeline.cuh"

#include "kernels/quantized_tiles/tiles.h"

enum { TILE_WARPS = TILE_TOKENS / WARP_QUERIES, CHUNK_BYTES = 16 };

// A row of INT8 codes is read in up to four steps, and a swizzled tile would need a register for each one's address.
template <int HEAD> using Int8Tile = PaddedTile<HEAD / 2>;
#define INT8_ROW(HEAD) ((HEAD) / 2 + CHUNK)

// Starts to copy ROWS rows of codes. Row r of the tile gets row source_of(r), which may only reorder r's bits.
template <int ROWS, int THREADS, template <int> class Tile, int COLUMNS, class Order>
static __device__ __forceinline__ void fetch_codes(Tile<COLUMNS> tile, const uint8_t *codes, Order source_of) {
    const unsigned rows_at_once = THREADS * CHUNK / COLUMNS;
    static_assert(ROWS % rows_at_once == 0, "every thread copies as much");
    unsigned row = threadIdx.x * CHUNK / COLUMNS, column = threadIdx.x * CHUNK % COLUMNS;
    const uint16_t *from = (const uint16_t *)codes + source_of(row) * COLUMNS + column;
#pragma unroll
    for (unsigned done = 0; done < ROWS; done += rows_at_once)
        cp_async(tile.from_row(done).at(row, column), from + source_of(done) * COLUMNS, true);
}

template <int ROWS, int THREADS, template <int> class Tile, int COLUMNS>
static __device__ __forceinline__ void fetch_codes(Tile<COLUMNS> tile, const uint8_t *codes) {
    fetch_codes<ROWS, THREADS>(tile, codes, [](unsigned row) { return row; });
}

// The right operands of two neighbouring blocks: 32 bytes of each of 16 rows.
template <class Tile> static __device__ __forceinline__ void load_two_blocks(uint32_t b[4], Tile rows, int depth) {
    unsigned lane = threadIdx.x % WARP;
    ldmatrix(b, rows.at(lane / 16 * 8 + lane % 8, depth + lane / 8 % 2 * 8));
}

// As tokens_of, for the block's head. A 64-bit division would call a subroutine, and spill registers to do so.
static __device__ __forceinline__ Tensor own_head(Tensor x, HeadLayout heads, int64_t tokens) {
    unsigned first_row = heads.stacked ? blockIdx.y * ((unsigned)x.rows / gridDim.y) : 0;
    x.data = address_of(x, first_row, heads.stacked ? 0 : blockIdx.y * heads.size);
    x.rows = tokens;
    return x;
}

// The block's tile of queries number `index`. Past the last, that one again, whose results are then not written.
static __device__ __forceinline__ const uint8_t *query_tile(const QuantizedAttentionOp *op, int warps, int index) {
    int64_t wanted = (int64_t)blockIdx.x * (warps / TILE_WARPS) + index;
    return tile_address(op->queries, op->query_count, blockIdx.y, smaller(wanted, tiles_for(op->query_count) - 1));
}

static __device__ __forceinline__ float step_at(const uint8_t *tile, TileLayout layout) {
    return __ldg((const float *)(tile + layout.step));
}

// The tile that holds one of the head's queries, or the last one.
static __device__ __forceinline__ const uint8_t *tile_of_query(const QuantizedAttentionOp *op, int64_t query) {
    return tile_address(op->queries, op->query_count, blockIdx.y, smaller(query, op->query_count - 1) / TILE_TOKENS);
}

// An integer sum that started from the bits of ROUNDER, a float whose last bit is worth 1, is already the float
// ROUNDER + the dot product. The multiply-add that scales it can take ROUNDER off again. Dropping the factor's last two
// bits makes ROUNDER * factor exact.
static __device__ __forceinline__ float scaled_product(uint32_t sum, float factor) {
    factor = float_of(bits_of(factor) & ~3U);
    return fmaf(float_of(sum), factor, -ROUNDER * factor);
}

template <int HELD_STRIPS>
static __device__ __forceinline__ void hide_keys_from(TileScores<HELD_STRIPS> &scores, int key) {
    key -= fragment_column(0, 0);
#pragma unroll
    for (int i = 0; i < HELD_STRIPS * KEY_TILE / 2; i++)
        if (i / 4 % 8 * 8 + i % 2 >= key)
            scores[i / 32][i / 4 % 8][i % 4] = -INFINITY;
}

// As end_query, for a warp's queries from `first` on, with the state as the exact rungs on tensor cores keep it.
template <int HELD_STRIPS, int HEAD>
static __device__ __forceinline__ void end_queries_from(WarpSoftmax<HELD_STRIPS, HEAD> *softmax,
                                                        const QuantizedAttentionOp *op, TileFormat format,
                                                        int64_t first) {
    if (!present(op->state)) {
        finish_rows(softmax, own_head(op->out, op->heads, op->query_count), first);
        return;
    }
    const float *shifts = (const float *)(tile_of_query(op, first) + tile_layout(format, HEAD).shifts);
#pragma unroll
    for (int row = 0; row < 2 * HELD_STRIPS; row++) {
        float shift = shifts[first % TILE_TOKENS + row / 2 * STRIP + fragment_row(row % 2)];
        softmax->maximum[row / 2][row % 2] += shift * op->scale * LOG2_E;
    }
    move_state<true>(softmax, state_of_head(op, blockIdx.y), first);
}

template <int HEAD>
static __device__ __forceinline__ void end_queries(WarpSoftmax<STRIPS, HEAD> *softmax, const QuantizedAttentionOp *op,
                                                   TileFormat format, int warps) {
    end_queries_from(softmax, op, format, ((int64_t)blockIdx.x * warps + warp_number()) * WARP_QUERIES);
}

// A block for each run of each head's queries. Neighbours share a head, and so find its keys in the L2 cache.
static dim3 __attribute__((unused)) query_blocks(const QuantizedAttentionOp *op, int warps) {
    return blocks_of(divide_up(op->query_count, warps * WARP_QUERIES), op->heads.count);
}

static __attribute__((unused)) const char *unfit_for_narrow_cores(const QuantizedAttentionOp *op) {
    if (op->heads.size != 64 && op->heads.size != 128)
        return "a head size other than 64 or 128";
    if (op->heads.count > UINT16_MAX || larger(larger(op->out.rows, op->v.rows), op->key_count) > INT32_MAX)
        return "more heads or tokens than it can count";
    return not_wide(op->queries, op->keys, op->values) ? "tiles not aligned to 16 bytes" : unfit_for_chunks(op->out);
}
