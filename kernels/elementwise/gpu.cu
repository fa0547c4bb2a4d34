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
