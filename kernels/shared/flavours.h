// The ways that the CPU can run an op. All give the same bytes.
#pragma once

#include "kernels/shared/workers.h"
#include "runtime/ops.h"

typedef struct {
    const char *name;
    void (*launch)(const Op *op, Workers *workers);
} Flavour;

extern const Flavour avx512_flavour, avx2_flavour, neon_flavour, portable_flavour;
