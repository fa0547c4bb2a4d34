// The settings of a LoRA that was trained with Hugging Face's PEFT, as Diffusers' are too. Such a file has no alpha
// tensors, so only these say how strong each pair is.
#pragma once

#include "weights/checkpoint.h"

typedef struct Peft Peft;

// From the LoRA's metadata, or the adapter_config.json beside it. NULL if it has neither, or with the error set.
Peft *peft_open(const Checkpoint *lora, Error *error);
void peft_close(Peft *peft);

const char *peft_source(const Peft *peft);      // where they were read, for messages
const char *peft_config_path(const Peft *peft); // NULL if they are not in a file of their own; takes NULL

// What the product of a layer's pair is multiplied by. `layer` is from role_of. Refuses a rank that is not the one in
// the settings, since they are then another file's.
float peft_gain(const Peft *peft, const char *layer, int64_t rank, Error *error);
