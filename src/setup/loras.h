// A job's LoRAs: opens them, checks them against the transformer, and says how strong each is in each stage.
#pragma once

#include "model/seams.h"
#include "setup/parts.h"
#include "setup/presets.h"

typedef struct {
    int count;
    Lora each[MAX_PLUGS];
    const char *flags[MAX_PLUGS];
    float strengths[2][MAX_PLUGS]; // in stage 1 and in stage 2
} Loras;

// Takes the distilled LoRA out of `parts`. Close them even if this fails, and before the parts.
void open_loras(Loras *loras, const Ltx2Job *job, Parts *parts, const Seams *seams, Error *error);
void close_loras(Loras *loras);
