// Results of the official code, and the comparison with them. A folder of them has cases.json, which describes each
// case's settings and tensors, and a safetensors file for each case.
#pragma once

#include "model_files.h"
#include "runtime/dtype.h"

typedef struct {
    const char *folder, *name;
    const cJSON *entry; // this case's part of cases.json
    const char *path;
    Safetensors file;
} OracleCase;

OracleCase open_case(const char *folder, const char *name); // close its file

typedef struct {
    float *values; // they live until the test ends
    int64_t count;
    Shape shape;
} Values;

Values new_values(int64_t count);
Values stored_values(const Safetensors *file, const char *name); // widened from F32, F16, BF16 or I32
Values dumped(const char *path, const char *name);               // the same, from a file that is not open

// [a][b][inner] becomes [b][a][inner]. The official layouts put the channels first, and ours put them last.
Values swap_axes(Values values, int64_t a, int64_t b);

// Limits on relative error in f32. In bf16 the limit is three times that of the official code's own bf16 run.
#define COMPONENT_LIMIT 2e-4
#define PIPELINE_LIMIT 5e-4

void assert_matches(const OracleCase *oracle, const char *name, Values got, Dtype precision, double f32_limit);

// Runs the case's command line and `more_flags` through the program, and compares every stored result with its dump.
void assert_pipeline_matches(const char *folder, const char *name, Dtype precision, const char *more_flags);
