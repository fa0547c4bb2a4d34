// Tables of sinusoids, and the rotations that read them, on a card. One thread has both halves of a pair, so the
// rotations can work in place.
#include "kernels/shared/runs.cuh"

#include "kernels/positions/formulas.h"

static __global__ void make_sinusoids(KERNEL_ARGUMENT(SinusoidsOp) op) {
    int64_t count = op.frequencies.columns;
    auto [m, j] = spot_in(count, 1);
    if (m >= op.out.rows)
        return;
    float position = read_one(op.positions, m, axis_of_frequency(j, count, op.positions.columns));
    float angle = position * read_one(op.frequencies, 0, j);
    write_one(op.out, m, j, cosine(angle));
    write_one(op.out, m, count + j, sine(angle));
}

// N pairs a thread: a run from each half of a head.
template <int N> static __global__ void rope_runs(KERNEL_ARGUMENT(RopeOp) op) {
    auto [m, pair] = spot_in(op.out.columns / 2, N);
    if (m >= op.out.rows)
        return;
    int64_t half = op.head_size / 2, angles = op.table.columns / 2, in_head = pair % half;
    int64_t first = 2 * pair - in_head, angle = angles == half ? in_head : pair;
    Run<N> a = read_run<N>(op.x, m, first), b = read_run<N>(op.x, m, first + half);
    Run<N> cosines = read_run<N>(op.table, m, angle), sines = read_run<N>(op.table, m, angles + angle);
    float firsts[N], seconds[N];
    for (int i = 0; i < N; i++) {
        firsts[i] = rotated_first(a[i], b[i], cosines[i], sines[i]);
        seconds[i] = rotated_second(a[i], b[i], cosines[i], sines[i]);
    }
    write_run(op.out, m, first, firsts);
    write_run(op.out, m, first + half, seconds);
}

// N / 2 pairs a thread. The table is small enough to stay in the cache.
template <int N> static __global__ void volume_rope_runs(KERNEL_ARGUMENT(VolumeRopeOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> x = read_run<N>(op.x, m, n);
    Grid at = moved(op.origin, pixel_at(op.x.grid, m));
    int64_t angles = op.table.columns / 2, j = n / 2 % angles;
    float out[N];
#pragma unroll
    for (int i = 0; i < N; i += 2, j++) {
        int64_t row = j < op.pairs.frames ? at.frames : j < op.pairs.frames + op.pairs.height ? at.height : at.width;
        float cos_angle = read_one(op.table, row, j), sin_angle = read_one(op.table, row, angles + j);
        out[i] = rotated_first(x[i], x[i + 1], cos_angle, sin_angle);
        out[i + 1] = rotated_second(x[i], x[i + 1], cos_angle, sin_angle);
    }
    write_run(op.out, m, n, out);
}

static void run_sinusoids(Gpu *gpu, const SinusoidsOp *op) {
    LAUNCH_RUNS(gpu, make_sinusoids, op->out.rows, op->frequencies.columns, 1, *op);
}

template <int N> static void run_rope(Gpu *gpu, const RopeOp *op) {
    LAUNCH_RUNS(gpu, rope_runs<N>, op->out.rows, op->out.columns / 2, N, *op);
}

template <int N> static void run_volume_rope(Gpu *gpu, const VolumeRopeOp *op) {
    LAUNCH_RUNS(gpu, volume_rope_runs<N>, op->out.rows, op->out.columns, N, *op);
}

static const char *rope_not_wide(const Gpu *gpu, const RopeOp *op) {
    return op->head_size % (2 * WIDE) ? "small heads" : not_wide(op->out, op->x, op->table);
}

static const char *volume_rope_not_wide(const Gpu *gpu, const VolumeRopeOp *op) {
    return op->table.columns % WIDE ? "small heads" : not_wide(op->out, op->x);
}

RUNG(SINUSOIDS, sinusoids, 1, "narrow", PLAIN_CORES, takes_any, run_sinusoids)
RUNG(ROPE, rope, 1, "narrow", PLAIN_CORES, takes_any, run_rope<1>)
RUNG(ROPE, rope, 2, "wide", PLAIN_CORES, rope_not_wide, run_rope<WIDE>)
RUNG(VOLUME_ROPE, volume_rope, 1, "narrow", PLAIN_CORES, takes_any, run_volume_rope<2>)
RUNG(VOLUME_ROPE, volume_rope, 2, "wide", PLAIN_CORES, volume_rope_not_wide, run_volume_rope<WIDE>)
