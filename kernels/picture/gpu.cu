// The ops that finish a picture, on a card. A pixel has three channels, so there are no wide runs here.
#include "kernels/shared/runs.cuh"

#include "kernels/picture/formulas.h"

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
RUNG(YUV, yuv, 1, "blocks", PLAIN_CORES, takes_any, run_yuv)
