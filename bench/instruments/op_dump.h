// --dump-ops: a watcher that writes a line of JSON for each op, as the job runs. docs/dump-ops.md describes the file.
#pragma once

#include "media/output_file.h"
#include "runtime/numbers.h"
#include "runtime/written.h"
#include "setup/plan.h"

// ---- What the writer and the reader agree on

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

// ---- op_dump.c

// Brings what an op wrote to the host, a little at a time: one tensor may be larger than the host's memory.
typedef struct {
    Device *device;
    Error *error;
    Interval in_window; // elements of the tensor's memory, gaps and all
    char window[4 << 20];
    _Alignas(float) unsigned char stored[LINE_BYTES];
    float values[LINE_ELEMENTS];
} Fetcher;

Summary summarise(Fetcher *fetcher, const Written *written);

typedef struct OpDump OpDump;

// NULL if the job asks for none, or with the error set. The other two take NULL.
OpDump *op_dump_open(const Plan *plan, Error *error);
OpWatcher *op_dump_watcher(OpDump *dump);

// Returns the file for output_end. If the work has failed, the ops up to there go to FILE.failed at once, and the
// error's message says so.
OutputFile op_dump_close(OpDump *dump, Error *error);

// ---- op_pattern.c: the names of ops, and the patterns that choose among them

typedef struct {
    char place[256]; // "stage1/step0/transformer/block2/video_self"
    char op[32];     // "linear", "map:silu"
} OpName;

OpName name_of_op(const Op *op, const OpPlace *place);

// A pattern is alternatives with commas between them. Each is an op's number, a range of numbers, or whole words from
// anywhere in PLACE/OP, with the shell's wildcards.
bool op_matches(const char *pattern, int64_t number, const char *place, const char *op);
void refuse_pattern(const char *flag, const char *pattern, Error *error); // for matching nothing

// Watches a rehearsal, so that a pattern which matches no op can be refused before the long work.
typedef struct {
    OpWatcher watcher;
    const char *pattern;
    int64_t seen;
    bool matched;
} PatternTrial;

PatternTrial pattern_trial(const char *pattern);
