// How LoRAs reach a loaded model. Its linear layers are listed as they load, and each stage applies its own LoRAs to
// that list, so the model is loaded once.
#pragma once

#include "weights/lora.h"

enum { MAX_LORAS = 17 };

typedef struct {
    int count;
    Lora each[MAX_LORAS];
    const char *flags[MAX_LORAS];  // that named them
    float strengths[2][MAX_LORAS]; // in stage 1 and in stage 2
} Loras;

typedef struct {
    char name[MAX_NAME];
    int64_t outputs, inputs;
    WeightSlot merged; // the weight that the layer uses; absent unless changes may be added to it
    LowRank *side_paths;
    int side_path_count;
} LoraLayer;

struct LoraLayers {
    LoraLayer *each;
    int64_t count, capacity;
    const Checkpoint *model;
};

// They last until the caller's scope ends. NULL after a failure.
LoraLayers *new_lora_layers(Stream *stream, const Checkpoint *model, int64_t capacity);

// For the layer whose tensors are at `layer`; NULL if its model takes no LoRA.
const LoraLayer *list_lora_layer(Weights layer, int64_t outputs, int64_t inputs, WeightSlot weight);

static inline LayerShape shape_of_layer(const LoraLayer *layer) {
    return (LayerShape){layer->name, layer->outputs, layer->inputs};
}

// Makes the model act with a stage's strengths, until the caller's scope ends. Stage 1 must come before stage 2.
void apply_loras(Stream *stream, LoraLayers *layers, const Loras *loras, int stage);

// The version of a weight once it has been merged for this stage.
uint64_t merged_version(const Loras *loras, Dtype precision, int stage);
// A merge cannot be undone. So a store that has room for it keeps stage 2's weights apart, under this identity, and the
// next job still finds stage 1's.
uint64_t second_copies_identity(const Checkpoint *model);

// Adds to `y`, which the layer made from x, what its unmerged LoRAs make of x. `layer` may be NULL.
Tensor add_side_paths(Stream *stream, const LoraLayer *layer, Tensor x, Tensor y);
