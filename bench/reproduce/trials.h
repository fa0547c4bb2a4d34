// What needs real numbers and no clock: equal bytes and distances, computed with the pocket model on the CPU.
#pragma once

#include "bench/reproduce/jobs.h"

enum { GUIDANCE_MODES = 6, LOSSY_TRIALS = 3 };

typedef struct {
    bool were_run;

    // Write-up A. Each is whether the bytes were equal.
    bool three_versions, modes[GUIDANCE_MODES], either_sigma, either_mask;

    // Write-up B, in decibels.
    bool lossless;
    double from_f32_before, from_f32_after; // of the decoder alone, in chapters 8 and 9
    double lossy[LOSSY_TRIALS];             // chapters 10 to 12, each against the one before
} Trials;

const char *guidance_mode_name(int mode);

// `base` gives the threads and the callback for progress.
Trials run_trials(const Ltx2Job *base, Error *error);
