// SwiGLU on a card: read a run of gates and one of values, and write a run.
#include "kernels/shared/runs.cuh"

#include "kernels/fused/formulas.h"

template <int N> static __global__ void swiglu_runs(KERNEL_ARGUMENT(SwigluOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> gates = read_run<N>(op.gates, m, n), values = read_run<N>(op.values, m, n);
    float out[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        out[i] = swiglu_of(op.out.dtype, gates[i], values[i]);
    write_run(op.out, m, n, out);
}

NARROW_AND_WIDE_RUNGS(SWIGLU, swiglu, SwigluOp, swiglu_runs, not_wide(op->out, op->gates, op->values))
