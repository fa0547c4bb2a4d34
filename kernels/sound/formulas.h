// The arithmetic of the vocoder's activation, and which samples a change of rate reads.
#pragma once

#include "kernels/shared/elementary.h"
#include "kernels/shared/elements.h"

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
