// Noise, and the steps of the denoising loop, on a card.
#include "kernels/shared/runs.cuh"

#include "kernels/sampling/formulas.h"

// One turn of the generator gives four numbers, so a thread takes four channels.
static __global__ void draw_noise(KERNEL_ARGUMENT(NoiseOp) op) {
    auto [m, n] = spot_in(op.out.columns, 4);
    if (m >= op.out.rows)
        return;
    PhiloxWords counter = noise_counter(&op, m);
    counter.d = (uint32_t)(n / 4);
    float normals[4];
    four_normals(counter, op.key, normals);
    for (int i = 0; i < 4; i++)
        if (n + i < op.out.columns)
            write_one(op.out, m, n + i, normals[i]);
}

template <int N> static __global__ void lerp_runs(KERNEL_ARGUMENT(LerpOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> from = read_run<N>(op.from, m, n), to = read_run<N>(op.to, m, n);
    float weight = read_one(op.weight, m, 0), out[N];
    for (int i = 0; i < N; i++)
        out[i] = interpolated(from[i], to[i], weight);
    write_run(op.out, m, n, out);
}

template <int N> static __global__ void predict_runs(KERNEL_ARGUMENT(PredictOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> latent = read_run<N>(op.latent, m, n), velocity = read_run<N>(op.velocity, m, n);
    float sigma = row_sigma(&op, m), out[N];
    for (int i = 0; i < N; i++)
        out[i] = predicted(latent[i], velocity[i], sigma);
    write_run(op.out, m, n, out);
}

// Every thread works out the step for itself, because the sigmas may be on the card, where the host must not wait.
template <int N> static __global__ void euler_runs(KERNEL_ARGUMENT(EulerOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> latent = read_run<N>(op.latent, m, n), x0 = read_run<N>(op.x0, m, n);
    Run<N> noise = present(op.noise) ? read_run<N>(op.noise, m, n) : Run<N>{};
    EulerStep step = euler_step(&op);
    float out[N];
    for (int i = 0; i < N; i++) {
        float x = interpolated(x0[i], latent[i], step.kept);
        out[i] = present(op.noise) ? renoised(step, x, noise[i]) : x;
    }
    write_run(op.out, m, n, out);
}

template <int N> static __global__ void weighted_sum_runs(KERNEL_ARGUMENT(WeightedSumOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    float out[N] = {};
    for (int term = 0; term < MAX_TERMS && present(op.terms[term]); term++) {
        Run<N> x = read_run<N>(op.terms[term], m, n);
        float weight = weight_of_term(&op, term);
        for (int i = 0; i < N; i++)
            out[i] += weight * x[i];
    }
    write_run(op.out, m, n, out);
}

static void run_noise(Gpu *gpu, const NoiseOp *op) {
    LAUNCH_RUNS(gpu, draw_noise, op->out.rows, op->out.columns, 4, *op);
}

RUNG(NOISE, noise, 1, "fours", PLAIN_CORES, takes_any, run_noise)
NARROW_AND_WIDE_RUNGS(LERP, lerp, LerpOp, lerp_runs, not_wide(op->out, op->from, op->to))
NARROW_AND_WIDE_RUNGS(PREDICT, predict, PredictOp, predict_runs, not_wide(op->out, op->latent, op->velocity))
NARROW_AND_WIDE_RUNGS(EULER, euler, EulerOp, euler_runs, not_wide(op->out, op->latent, op->x0, op->noise))
NARROW_AND_WIDE_RUNGS(WEIGHTED_SUM, weighted_sum, WeightedSumOp, weighted_sum_runs,
                      not_wide(op->out, op->terms[0], op->terms[1], op->terms[2], op->terms[3]))
