// A checkpoint's settings. A missing or senseless one is a refusal that names it, and reads as a harmless value, so a
// loader needs no check after each. Keys may be paths: "vae.decoder.head_dim".
#pragma once

#include "runtime/tensor.h"
#include "weights/checkpoint.h"

enum { MAX_SETTING = 1 << 20, MAX_DEPTH_SETTING = 1024 };

typedef struct {
    const cJSON *node; // NULL if absent
    const Checkpoint *checkpoint;
    Error *error;
} Config;

const cJSON *json_at(const cJSON *node, const char *key); // or NULL

Config config_of(const Checkpoint *checkpoint, const char *key, Error *error);
Config config_in(Config config, const char *key);
Config config_item(Config list, int index);

// The key "" is the node itself.
int config_length(Config config, const char *key, int most); // of a list with 1 to `most` items
int64_t config_size(Config config, const char *key);         // from 1 to MAX_SETTING
int64_t config_size_up_to(Config config, const char *key, int most);
int64_t config_size_or(Config config, const char *key, int64_t otherwise);
float config_number(Config config, const char *key); // above 0
float config_number_or(Config config, const char *key, float otherwise);
bool config_switch(Config config, const char *key, bool otherwise); // true or false
Grid config_grid(Config config, const char *key);                   // three sizes, each up to 64
bool config_is(Config config, const char *key, const char *json);

// For settings of which only one value is implemented. `config_assume` also accepts a missing one.
void config_require(Config config, const char *key, const char *json);
void config_assume(Config config, const char *key, const char *json);

// Refuses the setting unless `holds`. `expected` completes "it must be ...".
bool config_check(Config config, const char *key, bool holds, const char *expected);
