// The tuned kernels of the flavour being compiled: one for each op, with the bytes of its reference kernel.
#pragma once

#include "kernels/shared/elements.h"
#include "kernels/shared/workers.h"
#include "kernels/simd/vector.h"

#define DECLARE_TUNED(KIND, name, Arguments, tensors) void TUNED(name)(const Arguments *op, Workers *workers);
OP_LIST(DECLARE_TUNED)
#undef DECLARE_TUNED

// A flavour is one way for the CPU to run the ops. All give the same bytes.
typedef struct {
    const char *name;
    void (*launch)(const Op *op, Workers *workers);
} Flavour;

extern const Flavour avx512_flavour, avx2_flavour, neon_flavour, portable_flavour;
