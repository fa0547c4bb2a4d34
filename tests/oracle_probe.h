// One component of the model, run on an oracle case's inputs with chapter 1's recipe.
#pragma once

#include "chapter_bench.h"
#include "oracle.h"

typedef struct {
    OracleCase oracle;
    Error error;
    Counters counters;
    Stream stream;
    Recipe recipe;
    Checkpoint *model;
} Probe;

// Whose cases and models the functions below open: "2.5" unless a test changes it.
extern const char *oracle_version;

// For a test that is run ORACLE_VERSIONS times as often: chooses the version, and returns the run within it.
enum { ORACLE_VERSIONS = 3 };
int in_each_version(int run);

// An even `run` is in f32, and an odd one in bf16. `model` is a file's name in the oracle's 2.5 models, without its
// ending.
Probe *begin_probe(const char *name, const char *model, int run);
void end_probe(Probe *probe);

Checkpoint *open_oracle_model(const char *model);

// On the device, in the probe's precision.
Tensor as_tensor(Probe *probe, Values values, int64_t columns);
Tensor input(Probe *probe, const char *name);        // its last axis gives the columns
Tensor volume_input(Probe *probe, const char *name); // from [1, channels, frames, height, width]

Values values_of(Probe *probe, Tensor tensor);
void expect(Probe *probe, const char *name, Tensor got);
void expect_channels_first(Probe *probe, const char *name, Tensor got);
