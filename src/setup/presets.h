// What each --pipeline is, and the checks on the flags that only some of them take.
#pragma once

#include "ltx2.h"
#include "runtime/error.h"

typedef struct {
    const char *name;
    int64_t width, height; // by default
    int stages;            // two start at half the size
    bool guided;           // its first stage is for a model that was not distilled
    bool second_order;     // it samples with res_2s
} Preset;

// The first one, if the job names none that exists.
const Preset *preset_of(const Ltx2Job *job);

static inline bool uses_distilled_lora(const Preset *preset) {
    return preset->guided && preset->stages == 2;
}

static inline float scale_or(Ltx2Scale scale, float otherwise) {
    return scale.given ? (float)scale.value : otherwise;
}

bool guides_velocities(const Ltx2Job *job); // --cfg-form velocity

// These need no file.
void check_guidance_flags(const Ltx2Job *job, Error *error);
void check_lora_flags(const Ltx2Job *job, Error *error);
