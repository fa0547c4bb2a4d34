// The ops that finish sound and pictures, on a card.
#include "kernels/shared/runs.cuh"

#include "kernels/media/formulas.h"

// ---- Sound. A run is some channels of one sample, so its elements share the filter's taps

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

// ---- Pictures. A pixel has three channels, so there are no wide runs here

static __global__ void blend_pixels(KERNEL_ARGUMENT(BlendOp) op) {
    int64_t m = thread_number();
    if (m >= op.tile.rows)
        return;
    Grid pixel = pixel_at(op.tile.grid, m);
    int64_t row = row_at(op.out.grid, moved(op.origin, pixel));
    float weight = blend_weight(&op, pixel);
    for (int64_t n = 0; n < op.tile.columns; n++)
        write_one(op.out, row, n, read_one(op.out, row, n) + read_one(op.tile, m, n) * weight);
}

// A thread for each pixel, in the canvas's order: it is read and written, and the patches are only read.
static __global__ void blend_patch_pixels(KERNEL_ARGUMENT(BlendPatchesOp) op, Grid pixels) {
    if (thread_number() >= grid_volume(pixels))
        return;
    Grid pixel = pixel_at(pixels, thread_number());
    int64_t row = row_at(op.out.grid, moved(op.origin, pixel)), patch = patch_row(op.tile.grid, pixel, PATCH_SIDE);
    float weight = blend_weight(&op, pixel);
    for (int64_t n = 0; n < op.out.columns; n++)
        write_one(op.out, row, n,
                  read_one(op.out, row, n) + read_one(op.tile, patch, patch_column(pixel, n, PATCH_SIDE)) * weight);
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

static __host__ __device__ Grid chroma_grid(const YuvOp *op) {
    return {{op->rgb.grid.frames, op->rgb.grid.height / 2, op->rgb.grid.width / 2}};
}

// A thread for each 2x2 block, which is what shares a U and a V.
static __global__ void convert_blocks(KERNEL_ARGUMENT(YuvOp) op) {
    if (thread_number() >= op.rgb.rows / 4)
        return;
    Grid block = pixel_at(chroma_grid(&op), thread_number());
    int64_t width = op.rgb.grid.width;
    int64_t corner = (block.frames * op.rgb.grid.height + 2 * block.height) * width + 2 * block.width;
    float rgb[4][3], mean[3];
#pragma unroll
    for (int i = 0; i < 4 * 3; i++) {
        float value = read_one(op.rgb, corner + i / 6 * width + i / 3 % 2, i % 3);
        if (is_damaged(value) && present(op.alarm)) // any number of threads may, since all write the same
            write_one(op.alarm, 0, 0, NAN);
        rgb[i / 3][i % 3] = saturated(value);
    }

    PlaneRows rows = plane_rows(&op, block.frames, 2 * block.height);
    for (int i = 0; i < 4; i++)
        rows.y[i / 2 * width + 2 * block.width + i % 2] = luma_code(luma_of(rgb[i][0], rgb[i][1], rgb[i][2]));
    for (int channel = 0; channel < 3; channel++)
        mean[channel] = block_mean(rgb[0][channel], rgb[1][channel], rgb[2][channel], rgb[3][channel]);
    float luma = luma_of(mean[0], mean[1], mean[2]);
    rows.u[block.width] = chroma_code(mean[2], BLUE_SHARE, luma);
    rows.v[block.width] = chroma_code(mean[0], RED_SHARE, luma);
}

static void run_blend(Gpu *gpu, const BlendOp *op) {
    LAUNCH_RUNS(gpu, blend_pixels, op->tile.rows, 1, 1, *op);
}

static void run_yuv(Gpu *gpu, const YuvOp *op) {
    LAUNCH_RUNS(gpu, convert_blocks, op->rgb.rows / 4, 1, 1, *op);
}

RUNG(BLEND, blend, 1, "pixels", PLAIN_CORES, takes_any, run_blend)
RUNG(BLEND_PATCHES, blend_patches, 1, "pixels", PLAIN_CORES, takes_any, run_blend_patches)
RUNG(TAKE_FRAME, take_frame, 1, "values", PLAIN_CORES, takes_any, run_take_frame)
RUNG(YUV, yuv, 1, "blocks", PLAIN_CORES, takes_any, run_yuv)
