// A stream on which to compare one chapter's recipe with chapter 1's.
#pragma once

#include "harness.h"
#include "pipelines/chapter.h"
#include "runtime/numbers.h"

typedef struct {
    Error error;
    Counters counters;
    Stream stream;
    Recipe eager, changed;
    Random random;
} Bench;

// Runs the test once for each device and precision; its _i goes to open_bench.
void add_bench_test(Suite *suite, const TTest *test);
Bench *open_bench(int run, const char *chapter);
void close_bench(Bench *bench);

Tensor noise_of(Bench *bench, int64_t rows, int64_t columns); // standard normal, in the stream's precision

// Fails on any difference, and on a NaN.
void assert_identical(Bench *bench, Tensor a, Tensor b, const char *what);
