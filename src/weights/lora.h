// A LoRA: a change to some of a model's linear layers. Each layer's change is the product of two thin matrices, so
// that weight + strength * up * down stands in for the weight.
#pragma once

#include "weights/checkpoint.h"
#include "weights/weights.h"

// ---- The settings of a LoRA that was trained with Hugging Face's PEFT, as Diffusers' are too. Such a file has no
// alpha tensors, so only these say how strong each pair is. See peft.c.

typedef struct Peft Peft;

// From the LoRA's metadata, or the adapter_config.json beside it. NULL if it has neither, or with the error set.
Peft *peft_open(const Checkpoint *lora, Error *error);
void peft_close(Peft *peft);

const char *peft_source(const Peft *peft);      // where they were read, for messages
const char *peft_config_path(const Peft *peft); // NULL if they are not in a file of their own; takes NULL

// What the product of a layer's pair is multiplied by. `layer` is from role_of. Refuses a rank that is not the one in
// the settings, since they are then another file's.
float peft_gain(const Peft *peft, const char *layer, int64_t rank, Error *error);

// ---- A LoRA

enum { MAX_LORA_TENSORS = 1 << 16 }; // the released ones have 3,320

typedef struct LoraPair LoraPair;

typedef struct {
    Checkpoint *file;
    LoraPair *pairs; // sorted by layer
    int64_t count;
    Peft *peft;             // its trainer's settings, or NULL
    float gain;             // of a pair that has neither those nor an alpha
    int64_t synthetic_rank; // if not 0, every layer has a pair, and `file` is the model whose seed makes them
} Lora;

// Takes the file, and finds its pairs from the header. Refuses any other tensor. Close it even if this fails.
Lora lora_of(Checkpoint *file, Error *error);
Lora synthetic_lora(Checkpoint *synthetic_model, int64_t rank);
void lora_close(Lora *lora);

typedef struct {
    int64_t pairs, least_rank, most_rank;
} LoraSizes;
LoraSizes lora_sizes(const Checkpoint *file);

typedef struct {
    const char *name; // in the model's checkpoint
    int64_t outputs, inputs;
} LayerShape;

// Refuses a pair that is for this layer and has other sizes. Notes that it was wanted.
void lora_check_layer(Lora *lora, LayerShape layer, const Checkpoint *model, Error *error);

void lora_pass_over(Lora *lora, const char *layer); // counts its pair as used, though no layer will load it

// What the checks so far have found.
typedef struct {
    int64_t layers;
    int64_t used, unused; // in tensors
    const char *example;  // of an unused one
} LoraUse;
LoraUse lora_use(const Lora *lora);

typedef struct {
    Tensor down, up; // [rank, inputs] and [outputs, rank]
    float gain;      // of their product: alpha / rank, as a rule, or 1 if the file states no alpha
} LowRank;

bool lora_changes(const Lora *lora, const char *layer);
// For a layer that it changes. `weights` is the top of the LoRA's file.
LowRank load_low_rank(Weights weights, const Lora *lora, LayerShape layer);

uint64_t lora_identity(const Lora *lora); // its file's, and that of its gains, which may come from another file

// ---- Each trainer has its own way to spell a LoRA's tensors. This says which layer a tensor is for, and what it is to
// it.

typedef enum { DOWN, UP, ALPHA, ROLES } LoraRole;

typedef struct {
    char text[MAX_NAME];
} LayerName;

// ROLES if it is no part of a plain LoRA. Otherwise `layer` gets its layer's name in the model that was trained.
LoraRole role_of(const char *tensor, LayerName *layer);

const char *without_prefix(const char *name); // such as "diffusion_model."

// The same text for every spelling of one layer, the checkpoint's own among them.
LayerName layer_key(const char *layer);
