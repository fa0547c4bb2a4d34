// Which elements an op gives values to. That may be less than its tensors: one box of a canvas, or some queries' rows.
#pragma once

#include "runtime/ops.h"

// A matrix whose elements, row by row, are those of nested loops through a tensor's memory.
typedef struct {
    const char *name; // of the op's argument
    void *data;
    Dtype dtype;
    bool packed; // its bytes hold numbers of several types, so they are not numbers themselves
    int64_t rows, columns;
    int64_t first, span; // the loops start at element `first`, and wrap round at `span`, where the memory ends
    int depth;
    struct {
        int64_t count, step;
    } loops[MAX_COPY_LOOPS]; // the outermost first
} Written;

// An element of any type, as a number.
static inline double stored_value(const void *data, Dtype dtype, int64_t index) {
    switch (dtype) {
    case U8: return ((const uint8_t *)data)[index];
    case I8: return ((const int8_t *)data)[index];
    case I32: return ((const int32_t *)data)[index];
    default: return load_element(data, dtype, index);
    }
}

enum { MAX_WRITTEN = 2 };

// Returns how many it found. Attention's `state` is left out, since the CUDA device has a layout of its own.
int op_written(const Op *op, Written written[MAX_WRITTEN]);

// Elements that lie next to each other in memory, from the matrix's element `index` on.
Interval written_run(const Written *written, int64_t index);

// ---- For the ops' descriptors (op_facts.c)

Written written_whole(const char *name, Tensor tensor);
Written written_rows(const char *name, Tensor tensor, int64_t slabs, Interval rows); // the same rows of each equal slab
Written written_box(const char *name, Tensor ring, Grid origin, Grid size);
Written written_by_copy(CopyOp op); // in the order of `out`, whatever that of the copy's loops
