// The ops that finish a picture.
#include "kernels/shared/reference.h"

#include "kernels/picture/formulas.h"

void reference_blend(const BlendOp *op) {
    for (int64_t m = 0; m < op->tile.rows; m++) {
        Grid pixel = pixel_at(op->tile.grid, m);
        int64_t row = row_at(op->out.grid, moved(op->origin, pixel));
        for (int64_t n = 0; n < op->tile.columns; n++)
            set_element(op->out, row, n, element(op->out, row, n) + element(op->tile, m, n) * blend_weight(op, pixel));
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
