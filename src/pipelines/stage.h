// One sampling stage: encode the input images at its size, noise the latents, denoise them, and record what went by.
#pragma once

#include "pipelines/run.h"

// Denoises both latents where they are. The video's is on its grid. `stage` is 1 or 2.
void run_sampling_stage(Run *run, const Transformer *transformer, const Contexts *contexts, int stage,
                        TensorPair latents);
