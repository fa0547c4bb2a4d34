// Widening FP8 weights on a card. A wide run of codes is one 8-byte load. No FP8 instruction is used, so any card will
// do.
#include "kernels/shared/runs.cuh"

#include "kernels/fp8/formulas.h"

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
