// What the writer and the reader of a dump of ops agree on. docs/dump-ops.md describes the file.
#pragma once

#include "runtime/numbers.h"
#include "runtime/written.h"

#define OP_DUMP_FORMAT "ltx2-ops"

enum {
    OP_DUMP_VERSION = 1,
    LINE_ELEMENTS = 3 << 14, // in each line of values but a tensor's last. As a multiple of 3, they need no padding
    LINE_BYTES = 4 * LINE_ELEMENTS,
    LINE_LETTERS = LINE_BYTES / 3 * 4, // in base64
    SKETCH_SIZE = 16,
    OP_DIGEST_SIZE = 17,
    DEFAULT_MEGABYTES = 100,
};

// What is kept of every tensor. Values that are not finite count as 0 in all but the digest.
typedef struct {
    char digest[OP_DIGEST_SIZE];
    double least, most, mean, rms;
    int64_t not_finite;
    // Each value is added to or taken from one of these, as its index decides. Two tensors' sketches are then about as
    // far apart as the tensors, whether all the values differ a little or one by much.
    double sketch[SKETCH_SIZE];
} Summary;

static const char *const DTYPE_NAMES[] = {[F32] = "F32", [BF16] = "BF16", [I32] = "I32", [U8] = "U8", [I8] = "I8"};

static inline void widen_values(float *values, const void *stored, Dtype dtype, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)stored_value(stored, dtype, i);
}

// What a tensor's values take in the file, but for a few bytes a line.
static inline int64_t letters_for(int64_t elements, Dtype dtype) {
    return divide_up(elements * dtype_bytes(dtype), 3) * 4;
}
