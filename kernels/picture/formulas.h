// The arithmetic of blending tiles, and of BT.709 colour in limited range.
#pragma once

#include "kernels/shared/elementary.h"
#include "kernels/shared/elements.h"

static inline float blend_weight(const BlendOp *op, Grid pixel) {
    return element(op->weights[TIME], 0, pixel.frames) * element(op->weights[HEIGHT], 0, pixel.height) *
           element(op->weights[WIDTH], 0, pixel.width);
}

#define RED_SHARE 0.2126f
#define GREEN_SHARE 0.7152f
#define BLUE_SHARE 0.0722f

// To [0, 1]. A NaN becomes 0.
FORMULA float saturated(float x) {
    x = x > 0 ? x : 0;
    return x < 1 ? x : 1;
}

FORMULA bool is_damaged(float x) {
    return !(fabsf(x) < INFINITY);
}

FORMULA float block_mean(float top_left, float top_right, float bottom_left, float bottom_right) {
    return ((top_left + bottom_left) + (top_right + bottom_right)) / 4;
}

FORMULA float luma_of(float red, float green, float blue) {
    return RED_SHARE * red + GREEN_SHARE * green + BLUE_SHARE * blue;
}

FORMULA uint8_t luma_code(float luma) {
    return (uint8_t)(16.5f + 219 * luma);
}

// U from blue and its share of luma; V from red and its share.
FORMULA uint8_t chroma_code(float primary, float share, float luma) {
    return (uint8_t)(128.5f + 112 / (1 - share) * (primary - luma));
}

typedef struct {
    uint8_t *y, *u, *v;
} PlaneRows;

// Where a row of pixels starts in each plane. Two rows of pixels share one of U and of V.
static inline PlaneRows plane_rows(const YuvOp *op, int64_t frame, int64_t row) {
    int64_t width = op->rgb.grid.width, area = op->rgb.grid.height * width;
    uint8_t *y = (uint8_t *)address_of(op->out, frame, 0), *u = y + area + row / 2 * (width / 2);
    return (PlaneRows){y + row * width, u, u + area / 4};
}
