// The ops that finish sound and pictures.
#include "kernels/shared/reference.h"

#include "kernels/media/formulas.h"

// ---- Sound. A filter's sum is one chain of fused multiply-adds, from the earliest sample to the latest

void reference_resample(const ResampleOp *op) {
    for (int64_t n = 0; n < op->out.rows; n++) {
        FilterTerms terms = filter_terms(op, n);
        for (int64_t channel = 0; channel < op->out.columns; channel++) {
            float sum = 0;
            for (int64_t i = 0; i < terms.count; i++) {
                float x = element(op->x, clamped(terms.first_sample + i, 0, op->x.rows - 1), channel);
                sum = fmaf(x, element(op->filter, 0, terms.first_tap + i * terms.tap_step), sum);
            }
            set_element(op->out, n, channel, filter_gain(op) * sum);
        }
    }
}

void reference_snake(const SnakeOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++) {
            float frequency = exponential(element(op->alpha, 0, n)), gain = snake_gain(element(op->beta, 0, n));
            set_element(op->out, m, n, snake_of(element(op->x, m, n), frequency, gain));
        }
}

// ---- Pictures

static void blend(const BlendOp *op, int64_t side) {
    Grid pixels = grid_times(op->tile.grid, grid_of(1, side, side));
    for (int64_t m = 0; m < grid_volume(pixels); m++) {
        Grid pixel = pixel_at(pixels, m);
        int64_t row = row_at(op->out.grid, moved(op->origin, pixel));
        for (int64_t n = 0; n < op->out.columns; n++) {
            float value = element(op->tile, patch_row(op->tile.grid, pixel, side), patch_column(pixel, n, side));
            set_element(op->out, row, n, element(op->out, row, n) + value * blend_weight(op, pixel));
        }
    }
}

void reference_blend(const BlendOp *op) {
    blend(op, 1);
}

void reference_blend_patches(const BlendPatchesOp *op) {
    blend(op, PATCH_SIDE);
}

void reference_take_frame(const TakeFrameOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++) {
        int64_t row = row_at(op->canvas.grid, moved(op->origin, pixel_at(op->out.grid, m)));
        for (int64_t n = 0; n < op->out.columns; n++) {
            set_element(op->out, m, n, brightness(element(op->canvas, row, n)));
            set_element(op->canvas, row, n, 0);
        }
    }
}

static float colour(const YuvOp *op, int64_t pixel, int channel) {
    return saturated(element(op->rgb, pixel, channel));
}

static float mean_colour(const YuvOp *op, int64_t corner, int channel) {
    int64_t below = corner + op->rgb.grid.width;
    return block_mean(colour(op, corner, channel), colour(op, corner + 1, channel), colour(op, below, channel),
                      colour(op, below + 1, channel));
}

void reference_yuv(const YuvOp *op) {
    for (int64_t m = 0; m < op->rgb.rows; m++) {
        Grid pixel = pixel_at(op->rgb.grid, m);
        for (int channel = 0; channel < 3; channel++)
            if (present(op->alarm) && is_damaged(element(op->rgb, m, channel)))
                set_element(op->alarm, 0, 0, NAN);
        PlaneRows rows = plane_rows(op, pixel.frames, pixel.height);
        rows.y[pixel.width] = luma_code(luma_of(colour(op, m, 0), colour(op, m, 1), colour(op, m, 2)));
        if (pixel.height % 2 || pixel.width % 2)
            continue;
        float red = mean_colour(op, m, 0), green = mean_colour(op, m, 1), blue = mean_colour(op, m, 2);
        rows.u[pixel.width / 2] = chroma_code(blue, BLUE_SHARE, luma_of(red, green, blue));
        rows.v[pixel.width / 2] = chroma_code(red, RED_SHARE, luma_of(red, green, blue));
    }
}
