// What the tests of compare share.
#pragma once

#include "ladder.h"
#include "runtime/tensor.h"

// A run that a test has made up. Its arrays live until the test ends.
typedef struct {
    Grid size;
    float *frames; // [frames][height][width][3]
    float *sound;  // [2][samples], as a dump has it
    int64_t samples;
} MadeRun;

// Ripples that drift, with a tone. `noise` is the most that a seeded disturbance adds to a value.
MadeRun rippling_run(Grid size, float noise, uint64_t seed);

// As a dump in the scratch folder, with a prompt and rates unless `prompt` is NULL.
void put_dump(const char *name, MadeRun run, const char *prompt);

Outcome run_compare(const char *flags);       // in the scratch folder
const cJSON *findings_for(const char *flags); // of a comparison that must succeed
