// A weight's companions are the tensors that say what its values mean, such as an FP8 weight's scale. A loader asks
// only for the ones that it knows, so any other would be passed over, and the model would run on wrong weights.
#pragma once

#include "weights/safetensors.h"

typedef struct {
    const StoredTensor *tensor; // NULL if the loaders apply them all
    const char *why;
} Unapplied;

// The first companion that no loader applies, from the header alone.
Unapplied find_unapplied_companion(const Safetensors *file);
