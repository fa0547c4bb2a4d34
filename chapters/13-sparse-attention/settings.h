// The settings of sparse attention, from a job's flags or from the file that `ltx2 calibrate` wrote.
#pragma once

#include "setup/plan.h"

extern const Chapter sparse_attention_chapter;

typedef struct {
    double keep; // the share of the blocks that it keeps, of those that it may skip
    int layers;
    bool dense[MAX_TRANSFORMER_LAYERS]; // the layers that it must decline
} Sparsity;

static inline Sparsity *sparsity_of(const Seams *seams) {
    return *settings_of(seams, &sparse_attention_chapter);
}

extern const Flag SPARSE_FLAGS[];
void *check_sparsity(const Plan *plan, bool on, Error *error); // a Sparsity, for the transformer that the job runs

// The share that 7 of 48 is, rounded up.
int default_dense_count(int layers);

// As --dense-layers takes them: "0-3,45-47", or "none".
void spell_dense_layers(const Sparsity *sparsity, char text[LTX2_LAYER_LIST_SIZE]);
