// The res_2s sampler. It predicts twice for each step, at its start and at its midpoint, and adds noise after each.
// To the loop those are two steps of the schedule. Both are weighted sums of the same four latents, so they launch the
// same ops, and differ only in weights that are on the device.
#pragma once

#include "runtime/compute.h"
#include "sampling/schedule.h"

// The weights of every step, F32 [steps, 2 * MAX_TERMS].
Tensor upload_res_2s_weights(Stream *stream, const Schedule *schedule);

// What one modality carries from a step to the next. All are F32.
typedef struct {
    Tensor anchor;     // the latent from which both halves set out
    Tensor earlier_x0; // the last step's prediction
} Res2s;

Res2s res_2s_begin(Stream *stream, Tensor latent);

// Gives the noise a mean of exactly 0 and a deviation of exactly 1.
void standardise_noise(Stream *stream, Tensor noise);

// `weights` is the step's row. The next latent, as a new F32 tensor; then what is kept once images have been put back.
Tensor res_2s_move(Stream *stream, const Res2s *state, Tensor weights, Tensor x0, Tensor noise);
void res_2s_keep(Stream *stream, const Res2s *state, Tensor weights, Tensor x0, Tensor moved);
