// Guidance. A step asks the transformer several times: once as the user means it, and then with one thing taken away
// each time. The prediction is pushed away from those, which strengthens what they lack. See chapters/guidance.md.
#pragma once

#include "model/transformer.h"
#include "sampling/tokens.h"

// In the order in which they are run.
typedef enum {
    PASS_PLAIN,
    PASS_NEGATIVE,  // reads the negative prompt: classifier-free guidance, CFG
    PASS_PERTURBED, // skips self-attention's mixing in some blocks: spatio-temporal guidance, STG
    PASS_ISOLATED,  // the picture and the sound ignore each other: modality guidance
    PASSES
} Pass;

typedef struct {
    float push[PASSES]; // away from each pass, in multiples of the distance to it
    float rescale;      // the share that is taken back of the spread that pushing adds
    uint64_t stg_blocks;
    int skipped_steps; // after each that is predicted
} Guider;

// All zeros is no guidance: one plain pass.
typedef struct {
    Guider of[MODALITIES];
    bool on_velocity; // the passes are combined as velocities, and not as clean latents
    int most_in_batch;
} Guidance;

typedef struct {
    int count;
    Pass each[PASSES];
} PassList;

// A pass runs both towers, so it is made if either modality wants it.
PassList passes_of(const Guidance *guidance);
bool makes_pass(const Guidance *guidance, Pass pass);

// The clean latent that the passes point at together. `predict` lacks only a velocity. The velocities are spent.
void predict_clean(Stream *stream, const Guidance *guidance, Modality modality, const Tensor velocities[PASSES],
                   const TokenRuns *denoised, PredictOp predict);
