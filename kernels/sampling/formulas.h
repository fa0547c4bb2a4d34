// The arithmetic of a denoising step.
#pragma once

#include "kernels/norm/formulas.h"
#include "kernels/sampling/philox.h"
#include "kernels/shared/elements.h"

// The counter for the first four channels of one of the output's pixels. Its last word counts the fours.
static inline PhiloxWords pixel_counter(const NoiseOp *op, Grid in_output) {
    Grid pixel = moved(op->origin, in_output);
    return (PhiloxWords){(uint32_t)pixel.frames, (uint32_t)pixel.height, (uint32_t)pixel.width, 0};
}

static inline PhiloxWords noise_counter(const NoiseOp *op, int64_t row) {
    return pixel_counter(op, pixel_at(op->out.grid, row));
}

FORMULA float interpolated(float from, float to, float weight) {
    return (1 - weight) * from + weight * to;
}

// The noise level of one row.
static inline float row_sigma(const PredictOp *op, int64_t row) {
    return element(op->denoise_mask, row, 0) * (present(op->sigmas) ? element(op->sigmas, 0, 0) : op->sigma);
}

FORMULA float predicted(float latent, float velocity, float sigma) {
    return latent - sigma * velocity;
}

typedef struct {
    float kept;             // the latent's share against the prediction's
    float gain, noise_gain; // of an ancestral step
} EulerStep;

static inline EulerStep euler_step(const EulerOp *op) {
    float sigma = present(op->sigmas) ? element(op->sigmas, 0, 0) : op->sigma;
    float next = present(op->sigmas) ? element(op->sigmas, 0, 1) : op->next;
    if (!present(op->noise))
        return (EulerStep){.kept = next / sigma};
    float down = next * (next / sigma), gain = (1 - next) / (1 - down);
    float variance = next * next - (down * gain) * (down * gain);
    return (EulerStep){down / sigma, gain, sqrtf(variance < 0 ? 0 : variance)};
}

FORMULA float renoised(EulerStep step, float x, float noise) {
    return step.gain * x + step.noise_gain * noise;
}

static inline float weight_of_term(const WeightedSumOp *op, int term) {
    return present(op->weights_on_device) ? element(op->weights_on_device, 0, term) : op->weights[term];
}

// The mean from the sum of the values, or the deviation from the sum of their squared distances to it.
static inline float moment_from_sum(const MomentsOp *op, Moment moment, float sum) {
    int64_t count = op->x.rows * op->x.columns;
    return moment == SQUARES ? sqrtf(sum / (float)larger(count - 1, 1)) : sum / (float)count;
}
