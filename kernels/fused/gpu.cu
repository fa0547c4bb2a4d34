// The fused ops that have no sum, on a card.
#include "kernels/shared/runs.cuh"

#include "kernels/fused/formulas.h"
#include "kernels/picture/formulas.h"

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

// A thread for each pixel, in the canvas's order: it is read and written, and the patches are only read.
static __global__ void blend_patch_pixels(KERNEL_ARGUMENT(BlendPatchesOp) op, Grid pixels) {
    if (thread_number() >= grid_volume(pixels))
        return;
    Grid pixel = pixel_at(pixels, thread_number());
    int64_t row = row_at(op.out.grid, moved(op.origin, pixel)), patch = patch_row(op.tile.grid, pixel);
    float weight = blend_weight(&op, pixel);
    for (int64_t n = 0; n < op.out.columns; n++)
        write_one(op.out, row, n, read_one(op.out, row, n) + read_one(op.tile, patch, patch_column(pixel, n)) * weight);
}

static __global__ void take_values(KERNEL_ARGUMENT(TakeFrameOp) op) {
    auto [m, n] = spot_in(op.out.columns, 1);
    if (m >= op.out.rows)
        return;
    int64_t row = row_at(op.canvas.grid, moved(op.origin, pixel_at(op.out.grid, m)));
    write_one(op.out, m, n, brightness(read_one(op.canvas, row, n)));
    write_one(op.canvas, row, n, 0);
}

static void run_blend_patches(Gpu *gpu, const BlendPatchesOp *op) {
    Grid pixels = grid_times(op->tile.grid, grid_of(1, PATCH_SIDE, PATCH_SIDE));
    LAUNCH_RUNS(gpu, blend_patch_pixels, grid_volume(pixels), 1, 1, *op, pixels);
}

static void run_take_frame(Gpu *gpu, const TakeFrameOp *op) {
    LAUNCH_RUNS(gpu, take_values, op->out.rows, op->out.columns, 1, *op);
}

NARROW_AND_WIDE_RUNGS(SWIGLU, swiglu, SwigluOp, swiglu_runs, not_wide(op->out, op->gates, op->values))
RUNG(BLEND_PATCHES, blend_patches, 1, "pixels", PLAIN_CORES, takes_any, run_blend_patches)
RUNG(TAKE_FRAME, take_frame, 1, "values", PLAIN_CORES, takes_any, run_take_frame)
