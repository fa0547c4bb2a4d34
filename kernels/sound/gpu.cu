// The vocoder's ops on a card. A run is some channels of one sample, so its elements share the filter's taps.
#include "kernels/shared/runs.cuh"

#include "kernels/sound/formulas.h"

template <int N> static __global__ void resample_runs(KERNEL_ARGUMENT(ResampleOp) op) {
    auto [sample, channel] = spot_in(op.out.columns, N);
    if (sample >= op.out.rows)
        return;
    FilterTerms terms = filter_terms(&op, sample);
    float sums[N] = {};
    for (int64_t term = 0; term < terms.count; term++) {
        Run<N> x = read_run<N>(op.x, clamped(terms.first_sample + term, 0, op.x.rows - 1), channel);
        float tap = read_one(op.filter, 0, terms.first_tap + term * terms.tap_step);
        for (int i = 0; i < N; i++)
            sums[i] = fmaf(x[i], tap, sums[i]);
    }
    for (int i = 0; i < N; i++)
        sums[i] *= filter_gain(&op);
    write_run(op.out, sample, channel, sums);
}

template <int N> static __global__ void snake_runs(KERNEL_ARGUMENT(SnakeOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> x = read_run<N>(op.x, m, n), alpha = read_run<N>(op.alpha, 0, n), beta = read_run<N>(op.beta, 0, n);
    float out[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        out[i] = snake_of(x[i], exponential(alpha[i]), snake_gain(beta[i]));
    write_run(op.out, m, n, out);
}

NARROW_AND_WIDE_RUNGS(RESAMPLE, resample, ResampleOp, resample_runs, not_wide(op->out, op->x))
NARROW_AND_WIDE_RUNGS(SNAKE, snake, SnakeOp, snake_runs, not_wide(op->out, op->x, op->alpha, op->beta))
