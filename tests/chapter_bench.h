// A stream with its own device, on which a chapter's recipe can be compared with chapter 1's.
#pragma once

#include "gpu.h"
#include "pipelines/chapter.h"
#include "runtime/numbers.h"

typedef struct {
    Error error;
    Counters counters;
    Stream stream;
    Recipe eager, changed;
    Random random;
} Bench;

// On cpu, reference, emu, t4 (which is emulated), cuda or dry.
Bench *bench_on(const char *device, Dtype precision, int64_t bytes, uint64_t seed);
void close_bench(Bench *bench);                          // fails if the bench's error is set
void close_expecting(Bench *bench, const char *refusal); // or unless it is this refusal, if that is not NULL

// For TEST: a run for each device that computes and each precision. Its _i goes to open_bench.
#define ON_EVERY_DEVICE .runs = 10, .unless = missing_gpu(), .but_first = 8
Bench *open_bench(int run, const char *chapter);

Recipe recipe_of(const char *chapter, const char *with); // `with` may be NULL

Tensor noise_of(Bench *bench, int64_t rows, int64_t columns); // standard normal, in the stream's precision

// Fails on any difference, and on a NaN.
void assert_identical(Bench *bench, Tensor a, Tensor b, const char *what);

// All the frames that a decoder gives, as one clip. `how` needs no stream, seams or sink.
Tensor decode_clip(Stream *stream, const Recipe *recipe, Decoding how);
