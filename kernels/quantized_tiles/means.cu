// Each head's mean token on a card. Threads sum slices of the tokens, and a second kernel sums the slices. Both keep
// the reference's order, and so give its bytes.
#include "kernels/shared/runs.cuh"

#include "kernels/quantized_tiles/tiles.h"

// `sums` is [slices, heads * head size].
template <int N> static __global__ void sum_slices(KERNEL_ARGUMENT(HeadMeansOp) op, Tensor sums) {
    auto [slice, column] = spot_in(sums.columns, N);
    if (slice >= sums.rows)
        return;
    Tensor x = tokens_of(op.x, op.heads, column / op.heads.size, op.tokens);
    int64_t first = slice * MEAN_SLICE, channel = column % op.heads.size;
    int rows = (int)smaller(MEAN_SLICE, x.rows - first);
    float sum[N] = {};
#pragma unroll 8 // so that several loads are in flight
    for (int row = 0; row < rows; row++) {
        Run<N> run = read_run<N>(x, first + row, channel);
        for (int i = 0; i < N; i++)
            sum[i] += run[i];
    }
    write_run(sums, slice, column, sum);
}

static __global__ void average_slices(KERNEL_ARGUMENT(HeadMeansOp) op, Tensor sums) {
    int64_t column = thread_number();
    if (column >= sums.columns)
        return;
    float total = 0;
#pragma unroll 16
    for (int64_t slice = 0; slice < sums.rows; slice++)
        total += ((const float *)sums.data)[slice * sums.stride + column];
    write_one(op.out, column / op.heads.size, column % op.heads.size, total / (float)op.tokens);
}

template <int N> static void run(Gpu *gpu, const HeadMeansOp *op) {
    Tensor sums = tensor_at(NULL, F32, divide_up(op->tokens, MEAN_SLICE), op->heads.count * op->heads.size);
    sums.data = take_scratch(gpu, tensor_bytes(sums));
    LAUNCH_RUNS(gpu, sum_slices<N>, sums.rows, sums.columns, N, *op, sums);
    LAUNCH_KERNEL(gpu, average_slices, blocks_of(divide_up(sums.columns, WARP)), WARP, 0, *op, sums);
}

static const char *wide_declines(const Gpu *gpu, const HeadMeansOp *op) {
    return not_wide(tokens_of(op->x, op->heads, 0, op->tokens));
}

RUNG(HEAD_MEANS, head_means, 1, "narrow", PLAIN_CORES, takes_any, run<1>)
RUNG(HEAD_MEANS, head_means, 2, "wide", PLAIN_CORES, wide_declines, run<WIDE>)
