// The arithmetic of noise, and of a denoising step.
#pragma once

#include "kernels/shared/elementary.h"
#include "kernels/shared/elements.h"

// ---- Noise
// Random numbers without a state: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011) scrambles a counter under a key,
// so any number of the sequence can be had at once, in any order, on any thread.

typedef struct {
    uint32_t a, b, c, d;
} PhiloxWords;

FORMULA PhiloxWords philox(PhiloxWords words, uint64_t key) {
    uint32_t key_low = (uint32_t)key, key_high = (uint32_t)(key >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)0xd2511f53U * words.a, second = (uint64_t)0xcd9e8d57U * words.c;
        words = (PhiloxWords){(uint32_t)(second >> 32) ^ words.b ^ key_low, (uint32_t)second,
                              (uint32_t)(first >> 32) ^ words.d ^ key_high, (uint32_t)first};
        key_low += 0x9e3779b9U;
        key_high += 0xbb67ae85U;
    }
    return words;
}

// In (0, 1], so that it has a logarithm.
FORMULA float uniform(uint32_t word) {
    return (float)((int32_t)(word >> 8) + 1) * 0x1p-24f;
}

// Box and Muller: a point at a random angle and a fitting random radius has two independent normal coordinates.
FORMULA void normal_pair(uint32_t first, uint32_t second, float *x, float *y) {
    float radius = sqrtf(-2 * logarithm(uniform(first))), angle = 6.28318531f * uniform(second);
    *x = radius * cosine(angle);
    *y = radius * sine(angle);
}

FORMULA void four_normals(PhiloxWords counter, uint64_t key, float normals[4]) {
    PhiloxWords words = philox(counter, key);
    normal_pair(words.a, words.b, &normals[0], &normals[1]);
    normal_pair(words.c, words.d, &normals[2], &normals[3]);
}

// The counter for the first four channels of one of the output's pixels. Its last word counts the fours.
static inline PhiloxWords pixel_counter(const NoiseOp *op, Grid in_output) {
    Grid pixel = moved(op->origin, in_output);
    return (PhiloxWords){(uint32_t)pixel.frames, (uint32_t)pixel.height, (uint32_t)pixel.width, 0};
}

static inline PhiloxWords noise_counter(const NoiseOp *op, int64_t row) {
    return pixel_counter(op, pixel_at(op->out.grid, row));
}

// ---- Steps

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
