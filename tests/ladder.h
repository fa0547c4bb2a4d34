// What the tests of bench/ share.
#pragma once

#include "bench/ladder/ladder.h"
#include "program.h"

// The tiny job, made quicker still.
Ltx2Job tiny_ladder_job(void);

Outcome run_in_scratch(const char *program, const char *flags); // one that was built with the tests
Outcome run_ladder(const char *flags);

// These live until the test ends.

// `words` are pieces of the text, with | between them.
void assert_words(const char *whole, const char *words);

// A job's on_warning. Its context is a string, which gets a line for each.
void gather_warning(const char *message, void *context);

// ---- compare.c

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
