// How a job's first stage is steered: its flags, over the official defaults for its pipeline and its model's version.
#pragma once

#include "sampling/guidance.h"
#include "setup/presets.h"

typedef struct {
    int steps;
    Guidance guidance;
    const char *negative_prompt; // NULL if no pass reads it
} Steering;

// All zeros for a pipeline that is not guided.
Steering steering_for(const Ltx2Job *job, const Checkpoint *transformer, Error *error);
