// The blocks' means, and then the choice of blocks.
//
// The choice takes two kernels: one multiplies the means, and in the other a warp picks each group's best. There is no
// sort and no atomic operation, so the lists do not depend on which thread runs first, and are the reference's.
#include "kernels/attention/float_tiles.cuh"
#include "kernels/sparse/choice.h"
#include "kernels/sparse/route.h"

// ---- Means: a thread adds up a run of columns over one block's tokens, in the reference's order

template <int N> static __global__ void average_runs(KERNEL_ARGUMENT(BlockMeansOp) op) {
    Spot spot = spot_in(op.out.columns, N);
    if (spot.row >= op.out.rows)
        return;
    Tensor run = run_of(&op, spot.row);
    float sums[N] = {};
#pragma unroll 4
    for (int token = 0; token < (int)run.rows; token++) {
        Run<N> values = read_run<N>(run, token, spot.column);
#pragma unroll
        for (int i = 0; i < N; i++)
            sums[i] += values[i];
    }
#pragma unroll
    for (int i = 0; i < N; i++)
        sums[i] /= (float)run.rows;
    write_run(op.out, spot.row, spot.column, sums);
}

NARROW_AND_WIDE_RUNGS(BLOCK_MEANS, block_means, BlockMeansOp, average_runs, not_wide(op->out, op->x))

// ---- Scores: a block of threads takes 64 key blocks by 64 groups

typedef struct {
    FloatTile keys, queries;
} Shared;

static __global__ void __launch_bounds__(TILE_THREADS, 1) score_blocks(KERNEL_ARGUMENT(ChooseBlocksOp) op) {
    Shared *shared = (Shared *)shared_memory();
    Tensor keys = nth_rows(op.key_means, blockIdx.z, op.key_means.rows / op.heads);
    Tensor queries = nth_rows(op.query_means, blockIdx.z, op.out.rows / op.heads);
    int64_t first_block = blockIdx.x * SIDE, first_group = blockIdx.y * SIDE;
    int64_t block = first_block + patch_row(), group = first_group + patch_column();

    Patch scores = {};
    for (int64_t depth = 0; depth < keys.columns; depth += SIDE) {
        load_tile(shared->keys, TRANSPOSED, keys, first_block, depth);
        load_tile(shared->queries, TRANSPOSED, queries, first_group, depth);
        __syncthreads();
        if (block < keys.rows && group < queries.rows)
            multiply_tiles(scores, shared->keys, shared->queries, part_inside(depth, keys.columns));
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < PATCH * PATCH; i++)
        if (block + i / PATCH < keys.rows && group + i % PATCH < queries.rows)
            write_one(op.bias, blockIdx.z * queries.rows + group + i % PATCH, block + i / PATCH,
                      scores[i / PATCH][i % PATCH]);
}

// ---- The pick: lane l looks after the blocks l, l + 32, and so on

enum { PICK_THREADS = 4 * WARP };

static __device__ __forceinline__ int count_reaching(const Choice *choice, uint32_t bar) {
    int count = 0;
    for (int block = threadIdx.x % WARP; block < (int)choice->middle.count; block += WARP)
        count += merit_of(choice, block) >= bar;
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        count += __shfl_xor_sync(ALL_LANES, count, distance);
    return count;
}

// How many blocks before this lane's have a property. `total` counts them from one round of 32 to the next.
static __device__ __forceinline__ int count_before(bool has_it, int *total) {
    unsigned lanes = __ballot_sync(ALL_LANES, has_it);
    int before = *total + __popc(lanes & ((1U << threadIdx.x % WARP) - 1));
    *total += __popc(lanes);
    return before;
}

static __global__ void pick_blocks(KERNEL_ARGUMENT(ChooseBlocksOp) op) {
    if (thread_number() / WARP >= op.out.rows)
        return;
    Choice choice = choice_at(&op, thread_number() / WARP);
    uint32_t bar = 0; // the highest that enough blocks reach
    for (uint32_t bit = 1U << 31; bit; bit >>= 1)
        bar |= count_reaching(&choice, bar | bit) >= choice.places ? bit : 0;
    int places_for_ties = (int)choice.places - (bar < UINT32_MAX ? count_reaching(&choice, bar + 1) : 0);

    int lane = threadIdx.x % WARP, ties = 0, places = 0;
    for (int first = 0; first < choice.middle.count; first += WARP) {
        bool exists = first + lane < choice.middle.count;
        uint32_t merit = exists ? merit_of(&choice, first + lane) : 0;
        bool ties_early = count_before(exists && merit == bar, &ties) < places_for_ties;
        bool kept = exists && (merit > bar || (merit == bar && ties_early));
        int place = count_before(kept, &places);
        if (exists)
            write_verdict(&choice, first + lane, kept, place);
    }
    write_fixed_part(&op, &choice, lane, WARP);
}

static void run(Gpu *gpu, const ChooseBlocksOp *op) {
    dim3 tiles = blocks_of(op->bias.columns / SIDE, divide_up(op->out.rows / op->heads, SIDE), op->heads);
    LAUNCH_KERNEL(gpu, score_blocks, tiles, TILE_THREADS, sizeof(Shared), *op);
    LAUNCH_KERNEL(gpu, pick_blocks, blocks_of(divide_up(op->out.rows * WARP, PICK_THREADS)), PICK_THREADS, 0, *op);
}

RUNG(CHOOSE_BLOCKS, choose_blocks, 1, "bisection", PLAIN_CORES, takes_any, run)
