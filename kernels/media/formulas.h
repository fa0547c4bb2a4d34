// The arithmetic of the ops that finish sound and pictures.
#pragma once

#include "kernels/elementwise/formulas.h"
#include "kernels/shared/elements.h"

// ---- The vocoder's activation, and which samples a change of rate reads

FORMULA float snake_gain(float beta) {
    return 1 / (exponential(beta) + 1e-9f);
}

FORMULA float snake_of(float x, float frequency, float gain) {
    float wave = sine(x * frequency);
    return x + gain * (wave * wave);
}

// The terms of one output sample, in the order that they are summed. Term i is sample `first_sample + i` times tap
// `first_tap + i * tap_step`.
typedef struct {
    int64_t count, first_sample, first_tap, tap_step;
} FilterTerms;

static inline FilterTerms filter_terms(const ResampleOp *op, int64_t n) {
    int64_t taps = op->filter.columns, ratio = op->ratio;
    if (!op->up)
        return (FilterTerms){taps, n * ratio - op->offset, 0, 1};
    int64_t phase = ((n + op->offset) % ratio + ratio) % ratio; // only every ratio-th tap meets a sample
    int64_t count = divide_up(taps - phase, ratio), last_tap = phase + (count - 1) * ratio;
    return (FilterTerms){count, (n + op->offset - last_tap) / ratio, last_tap, -ratio};
}

static inline float filter_gain(const ResampleOp *op) {
    return op->up ? (float)op->ratio : 1;
}

// ---- Blending tiles, and BT.709 colour in limited range

static inline float blend_weight(const BlendOp *op, Grid pixel) {
    return element(op->weights[TIME], 0, pixel.frames) * element(op->weights[HEIGHT], 0, pixel.height) *
           element(op->weights[WIDTH], 0, pixel.width);
}

// Where a pixel's channel lies in its patch of `side` by `side` pixels. A plain blend has patches of one.
static inline int64_t patch_column(Grid pixel, int64_t channel, int64_t side) {
    return (channel * side + pixel.width % side) * side + pixel.height % side;
}

static inline int64_t patch_row(Grid patches, Grid pixel, int64_t side) {
    return row_at(patches, (Grid){{pixel.frames, pixel.height / side, pixel.width / side}});
}

FORMULA float brightness(float x) {
    return mapped(MAP_CLAMP, mapped(MAP_AFFINE, x, 0.5f, 0.5f), 0, 1);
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
