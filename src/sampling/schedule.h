// Noise schedules: the levels, called sigmas, that sampling steps through from 1 (pure noise) to 0 (a clean latent).
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_STEPS = 200, MAX_PREDICTIONS = 2 * MAX_STEPS + 1 };

typedef struct {
    int steps;
    float sigmas[MAX_PREDICTIONS + 1];
    bool ancestral;    // each step goes too far and adds fresh noise
    bool second_order; // it is for res_2s, so every other level is a midpoint
} Schedule;

// The levels at which the distilled model was trained. Stage 2 starts from a picture, so it takes only the last steps.
Schedule distilled_schedule(int stage, bool ancestral);

// For a model that was not distilled: 2 to MAX_STEPS even steps, bent towards the noisy end, more so for more tokens.
Schedule shifted_schedule(int steps, int64_t tokens);

// The same steps for res_2s, each as two. The last stops just short of 0, and one more goes the rest of the way.
Schedule with_midpoints(Schedule schedule);
