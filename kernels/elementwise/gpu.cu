// The element-by-element ops on a card: read a run, apply the formula, write a run.
#include "kernels/shared/runs.cuh"

#include "kernels/elementwise/formulas.h"

template <int N> static __global__ void map_runs(KERNEL_ARGUMENT(MapOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> x = read_run<N>(op.x, m, n);
    float out[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        out[i] = mapped(op.function, x[i], op.a, op.b);
    write_run(op.out, m, n, out);
}

template <int N> static __global__ void combine_runs(KERNEL_ARGUMENT(CombineOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> x = read_run<N>(op.x, m, n), y = {};
    if (op.y.columns == op.x.columns) {
        y = read_run<N>(op.y, m, n);
    } else {
        float shared = read_one(op.y, m, n / (op.x.columns / op.y.columns));
        for (int i = 0; i < N; i++)
            y.words[i] = bits_of(shared);
    }
    float out[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        out[i] = combined(op.function, x[i], y[i]);
    write_run(op.out, m, n, out);
}

template <int N> static __global__ void multiply_add_runs(KERNEL_ARGUMENT(MultiplyAddOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> x = read_run<N>(op.x, m, n), addend = read_run<N>(op.addend, m, n);
    Run<N> factor = read_run<N>(op.factor, indexed(op.index, m), n);
    float out[N];
    for (int i = 0; i < N; i++)
        out[i] = multiplied_and_added(x[i], op.offset, factor[i], addend[i]);
    write_run(op.out, m, n, out);
}

static const char *combine_not_wide(const CombineOp *op) {
    int64_t served = op->x.columns / op->y.columns;
    return served == 1 ? not_wide(op->out, op->x, op->y) : served % WIDE ? "short runs" : not_wide(op->out, op->x);
}

NARROW_AND_WIDE_RUNGS(MAP, map, MapOp, map_runs, not_wide(op->out, op->x))
NARROW_AND_WIDE_RUNGS(COMBINE, combine, CombineOp, combine_runs, combine_not_wide(op))
NARROW_AND_WIDE_RUNGS(MULTIPLY_ADD, multiply_add, MultiplyAddOp, multiply_add_runs,
                      not_wide(op->out, op->x, op->factor, op->addend))

// A wide run of FP8 codes is one 8-byte load. No FP8 instruction is used, so any card will do.
template <int N> static __global__ void widen_runs(KERNEL_ARGUMENT(WidenFp8Op) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    const void *from = address_of(op.codes, m, n);
    uint64_t codes = N == WIDE ? *(const uint64_t *)from : *(const uint8_t *)from;
    float scale = present(op.scale) ? read_one(op.scale, 0, 0) : 1, out[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        out[i] = e4m3_value((uint32_t)(codes >> 8 * i) & 0xff) * scale;
    write_run(op.out, m, n, out);
}

NARROW_AND_WIDE_RUNGS(WIDEN_FP8, widen_fp8, WidenFp8Op, widen_runs,
                      rows_are_aligned(op->codes, WIDE) ? not_wide(op->out) : "codes not in 8-byte pieces")

// ---- Tables of sinusoids, and the rotations that read them
// One thread has both halves of a pair, so the rotations can work in place.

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

// ---- Moving data
// A copy's threads are numbered through its loops, so the host first arranges the loops to put neighbouring threads on
// neighbouring memory.

// The innermost loop stays, since it is the one that writes in order. The others are sorted so that whatever reads the
// same part of x runs at about the same time, and finds it in the cache. Loops that continue one another are joined.
static CopyOp arranged(const CopyOp *op) {
    CopyOp sorted = {op->out, op->x, 0};
    for (int i = 0; i < op->depth; i++) {
        int at = sorted.depth++;
        for (; i < op->depth - 1 && at > 0 && llabs(sorted.loops[at - 1].x_step) < llabs(op->loops[i].x_step); at--)
            sorted.loops[at] = sorted.loops[at - 1];
        sorted.loops[at] = op->loops[i];
    }
    return merged(&sorted);
}

// Each thread writes a run of N, and reads it in one piece or element by element.
template <int N, bool IN_ONE_PIECE> static __global__ void copy_runs(KERNEL_ARGUMENT(CopyOp) op, int64_t elements) {
    int64_t rest = thread_number() * N, to = 0, from = 0;
    if (rest >= elements)
        return;
    for (int level = op.depth - 1; level >= 0; level--) {
        int64_t outer = level > 0 ? rest / op.loops[level].count : 0, index = rest - outer * op.loops[level].count;
        to += index * op.loops[level].out_step;
        from += index * op.loops[level].x_step;
        rest = outer;
    }
    Run<N> x = IN_ONE_PIECE ? read_run<N>(op.x, 0, from) : Run<N>{};
    float out[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        out[i] = IN_ONE_PIECE ? x[i] : read_one(op.x, 0, from + i * op.loops[op.depth - 1].x_step);
    write_run(op.out, 0, to, out);
}

template <int N, bool IN_ONE_PIECE> static void run_copy(Gpu *gpu, const CopyOp *given) {
    CopyOp op = arranged(given);
    int64_t elements = copied_elements(&op);
    LAUNCH_RUNS(gpu, (copy_runs<N, IN_ONE_PIECE>), 1, elements, N, op, elements);
}

// Whether the loops go through one of the two tensors in whole, aligned runs.
static bool in_wide_runs(const CopyOp *given, bool of_out) {
    CopyOp op = arranged(given);
    Tensor tensor = of_out ? op.out : op.x;
    bool wide = (uintptr_t)tensor.data % WIDE_BYTES == 0 && op.loops[op.depth - 1].count % WIDE == 0;
    for (int i = 0; i < op.depth; i++) {
        int64_t step = of_out ? op.loops[i].out_step : op.loops[i].x_step;
        wide = wide && (i == op.depth - 1 ? step == 1 : step * dtype_bytes(tensor.dtype) % WIDE_BYTES == 0);
    }
    return wide;
}

static const char *writes_not_wide(const Gpu *gpu, const CopyOp *op) {
    return in_wide_runs(op, true) ? NULL : "scattered writes";
}

static const char *either_not_wide(const Gpu *gpu, const CopyOp *op) {
    return in_wide_runs(op, false) ? writes_not_wide(gpu, op) : "scattered reads";
}

RUNG(COPY, copy, 1, "narrow", PLAIN_CORES, takes_any, (run_copy<1, false>))
RUNG(COPY, copy, 2, "wide-writes", PLAIN_CORES, writes_not_wide, (run_copy<WIDE, false>))
RUNG(COPY, copy, 3, "wide", PLAIN_CORES, either_not_wide, (run_copy<WIDE, true>))

template <int N> static __global__ void gather_runs(KERNEL_ARGUMENT(GatherOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> x = read_run<N>(op.table, *(const int32_t *)address_of(op.indices, m, 0), n);
    float out[N];
    for (int i = 0; i < N; i++)
        out[i] = x[i];
    write_run(op.out, m, n, out);
}

template <int N> static __global__ void fill_runs(KERNEL_ARGUMENT(FillOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    float out[N];
    for (int i = 0; i < N; i++) // an I32 is stored as the f32 with the same bits
        out[i] = op.out.dtype == I32 ? float_of((uint32_t)lrintf(op.value)) : op.value;
    write_run(op.out, m, n, out);
}

NARROW_AND_WIDE_RUNGS(GATHER, gather, GatherOp, gather_runs, not_wide(op->out, op->table))
NARROW_AND_WIDE_RUNGS(FILL, fill, FillOp, fill_runs, not_wide(op->out))
