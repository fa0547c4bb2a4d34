// Matrix products of f32 tiles in shared memory, a block at a time, on any card. The convolution uses these too.
//
// A result is 64x64, and each of 256 threads keeps a patch of 4x4 in registers. For one step of the sum it reads four
// numbers from each operand and does sixteen multiply-adds.
#pragma once

#include "kernels/shared/runs.cuh"

enum { SIDE = 64, PATCH = 4, TILE_THREADS = SIDE * SIDE / (PATCH * PATCH) };

// [step of the sum][row or column of the result]. The spare numbers spread a column over the banks of shared memory.
typedef float FloatTile[SIDE][SIDE + PATCH];
typedef float Patch[PATCH][PATCH];

static __device__ __forceinline__ int patch_row(void) {
    return threadIdx.x % (SIDE / PATCH) * PATCH;
}

// Whole warps share their columns, so a narrow result leaves whole warps idle and not a part of each.
static __device__ __forceinline__ int patch_column(void) {
    return threadIdx.x / (SIDE / PATCH) * PATCH;
}

// How much of a tile that starts at `first` is inside `length`.
static __device__ __forceinline__ int part_inside(int64_t first, int64_t length) {
    return (int)clamped(length - first, 0, SIDE);
}

// A thread loads from one column, so that neighbouring threads read neighbouring addresses. It takes a SHARE of the
// rows in each of two ROUNDS; all at once would need too many registers.
enum { ROUNDS = 2, SHARE = SIDE * SIDE / TILE_THREADS / ROUNDS, NO_ROW = -1 };

static __device__ __forceinline__ int share_row(int round, int i) {
    return (round * SHARE + i) * (TILE_THREADS / SIDE) + threadIdx.x / SIDE;
}

static __device__ __forceinline__ int share_column(void) {
    return threadIdx.x % SIDE;
}

enum Orientation { AS_STORED, TRANSPOSED };

// Copies x[rows[i]][column], or 0 for NO_ROW, to this thread's places in a tile. The type is tested outside the loops,
// so the loads are all in flight together.
static __device__ __forceinline__ void load_share(FloatTile tile, Orientation orientation, int round, Tensor x,
                                                  const int (&rows)[SHARE], int64_t column) {
    float values[SHARE];
    if (x.dtype == BF16)
#pragma unroll
        for (int i = 0; i < SHARE; i++)
            values[i] = bf16_to_float(rows[i] == NO_ROW ? 0 : ((const uint16_t *)x.data)[rows[i] * x.stride + column]);
    else
#pragma unroll
        for (int i = 0; i < SHARE; i++)
            values[i] = rows[i] == NO_ROW ? 0 : ((const float *)x.data)[rows[i] * x.stride + column];
#pragma unroll
    for (int i = 0; i < SHARE; i++)
        if (orientation == TRANSPOSED)
            tile[share_column()][share_row(round, i)] = values[i];
        else
            tile[share_row(round, i)][share_column()] = values[i];
}

// Fills a tile from x[first_row][first_column] on. Rows past the end of x become zeros, and columns are left alone.
static __device__ __forceinline__ void load_tile(FloatTile tile, Orientation orientation, Tensor x, int64_t first_row,
                                                 int64_t first_column) {
    if (first_column + share_column() >= x.columns)
        return;
    x.data = address_of(x, first_row, first_column);
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        int rows[SHARE];
#pragma unroll
        for (int i = 0; i < SHARE; i++)
            rows[i] = share_row(round, i) < part_inside(first_row, x.rows) ? share_row(round, i) : (int)NO_ROW;
        load_share(tile, orientation, round, x, rows, share_column());
    }
}

// sums[m][n] += the sum over k < depth of left[k][m] * right[k][n], in the order of k.
static __device__ __forceinline__ void multiply_tiles(Patch sums, const FloatTile left, const FloatTile right,
                                                      int depth) {
#pragma unroll 8
    for (int k = 0; k < depth; k++) {
        float4 rows = *(const float4 *)&left[k][patch_row()], columns = *(const float4 *)&right[k][patch_column()];
        float a[PATCH] = {rows.x, rows.y, rows.z, rows.w}, b[PATCH] = {columns.x, columns.y, columns.z, columns.w};
#pragma unroll
        for (int i = 0; i < PATCH * PATCH; i++)
            sums[i / PATCH][i % PATCH] = fmaf(a[i / PATCH], b[i % PATCH], sums[i / PATCH][i % PATCH]);
    }
}
