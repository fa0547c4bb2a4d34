// Every random draw of a run. A value depends on the seed, on what the draw is for and on its position, and not on the
// order of the draws. For comparison with the official code, the draws can come from a file instead.
#pragma once

#include "model/layers.h"

typedef struct {
    uint64_t seed;
    const Checkpoint *file; // or NULL
    int draws;              // so far
} Noise;

enum { BEFORE_FIRST_STEP = -1 };

void draw_token_noise(Stream *stream, Noise *noise, int stage, int step, Modality modality, Tensor out);

// For the box of the clip that starts at `origin`: [pixels, 3].
Tensor pixel_noise(Stream *stream, Noise *noise, Grid origin, Grid size);
