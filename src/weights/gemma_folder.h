// Gemma 3 as Hugging Face keeps it: a folder with config.json, tokenizer.json and the weights, usually in shards.
#pragma once

#include "weights/checkpoint.h"

// Whether the folder is meant to be a Gemma, whole or not.
bool looks_like_gemma(const char *folder, Error *error);

// A text encoder whose metadata has config.json as "gemma_config". NULL with the error set.
Checkpoint *gemma_folder_open(const char *folder, Error *error);
