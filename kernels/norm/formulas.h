// The arithmetic of normalisation, and the order of its sums.
#pragma once

#include "kernels/shared/elementary.h"
#include "runtime/ops.h"

// A sum along a row is dealt out to this many partial sums: term i goes to partial i % PARTIALS. That is a CUDA warp,
// and a whole number of vectors on any CPU.
enum { PARTIALS = 32 };

// Adds the upper half to the lower until one is left.
FORMULA float fold(float partials[PARTIALS]) {
#pragma GCC unroll 5
    for (int half = PARTIALS / 2; half > 0; half /= 2) { // nvcc 12.0 takes no pragma as a body without braces
#pragma GCC unroll 16
        for (int i = 0; i < half; i++)
            partials[i] += partials[i + half];
    }
    return partials[0];
}

typedef enum { VALUES, SQUARES } Moment;

FORMULA float add_moment(Moment moment, float deviation, float sum) {
    return moment == SQUARES ? fmaf(deviation, deviation, sum) : sum + deviation;
}

FORMULA float inverse_deviation(float variance, float epsilon) {
    return 1 / sqrtf(variance + epsilon);
}

FORMULA float modulate(float x, float scale, float shift) {
    return x * (1 + scale) + shift;
}

// The mean from the sum of the values, or the deviation from the sum of their squared distances to it.
static inline float moment_from_sum(const MomentsOp *op, Moment moment, float sum) {
    int64_t count = op->x.rows * op->x.columns;
    return moment == SQUARES ? sqrtf(sum / (float)larger(count - 1, 1)) : sum / (float)count;
}
