// What the benchmark's files share.
#pragma once

#include "runtime/device.h"

// Operands are taken from one block of the device's memory, which each case starts afresh.
typedef struct {
    char *memory;
    int64_t used;
    bool on_card; // where the host cannot fill them
    Op makers[4]; // to be launched first, for operands that cannot be just any numbers
    int maker_count;
} Operands;
enum { OPERAND_BYTES = 1 << 29 };

typedef struct BenchCase BenchCase;
struct BenchCase {
    const char *name;
    Op (*build)(Operands *operands, const BenchCase *sizes);
    Grid grid;             // of the output's rows
    int64_t width;         // of an input row
    int64_t outputs, keys; // channels out, for a product; keys, for attention
    int64_t head_size;
    Grid window; // or kernel
};

extern const BenchCase BENCH_CASES[];
extern const int BENCH_CASE_COUNT;

// For a card. The first is the product that sets its ceiling.
extern const BenchCase CARD_CASES[];
extern const int CARD_CASE_COUNT;

// Chapter 13 against the dense kernel, with all that it launches.
void compare_sparse_attention(Device *device, int threads, Error *error);

double seconds_for(int threads);

// Each runs nothing but independent multiply-adds in registers, and returns the FLOPs that it did.
int64_t portable_peak(void), avx2_peak(void), avx512_peak(void), neon_peak(void);
