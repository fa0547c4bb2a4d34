// Each trainer has its own way to spell a LoRA's tensors. This says which layer a tensor is for, and what it is to it.
#pragma once

#include "weights/weights.h"

typedef enum { DOWN, UP, ALPHA, ROLES } LoraRole;

typedef struct {
    char text[MAX_NAME];
} LayerName;

// ROLES if it is no part of a plain LoRA. Otherwise `layer` gets its layer's name in the model that was trained.
LoraRole role_of(const char *tensor, LayerName *layer);

const char *without_prefix(const char *layer); // such as "diffusion_model."

// The same text for every spelling of one layer, the checkpoint's own among them.
LayerName layer_key(const char *layer);
