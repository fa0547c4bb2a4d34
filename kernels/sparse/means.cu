// The blocks' means. A thread adds up a run of columns over one block's tokens, in their order, so it gives the
// reference's bytes.
#include "kernels/shared/runs.cuh"

#include "kernels/sparse/route.h"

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
