// The first op at which two dumps of ops diverge, and by how much.
#pragma once

#include "bench/compare/op_log.h"
#include "bench/compare/reader.h"
#include "bench/shared/writer.h"

typedef struct {
    int64_t row, column;
    float of[RUNS];
} Element;

// Between what a pair of ops wrote to one tensor.
typedef struct {
    int tensor;
    bool differs;
    double error; // |A - B| over the larger of |A| and |B|; NAN if a value is not finite
    bool exact;   // it was taken from the values, as the rest was, and not from the sketches
    int64_t count;
    Element first, worst;
} Difference;

typedef struct {
    char name[32];
    int64_t ops[RUNS], pairs, parted;
    double worst_error;
} StageTally;

enum { MAX_TALLIES = 16 };

typedef enum { IDENTICAL, CLOSE, PAIRS_AGREE, DIFFER, HAS_NAN, UNFINISHED, UNRELATED } DivergenceVerdict;

typedef struct {
    OpLog *logs; // A and B
    double tolerance;
    DivergenceVerdict verdict;
    int64_t alike; // how many ops the runs begin with alike: in place, name and shapes
    int64_t pairs;
    StageTally stages[MAX_TALLIES];
    int stage_count;

    int64_t op[RUNS]; // the first pair that parts, or NO_OP
    Difference difference;
    int64_t unpaired[RUNS], last_unpaired[RUNS]; // of the ops before it: how many have no partner, and the last
    double error_before;                         // the largest of any pair before it, or of all if none parts
} Divergence;

Divergence find_divergence(OpLog logs[RUNS], double tolerance, Error *error);

static inline bool sequences_differ(const Divergence *divergence) {
    return divergence->alike < smaller(divergence->logs[A].count, divergence->logs[B].count);
}

// ---- divergence_report.c

const char *divergence_verdict_name(DivergenceVerdict verdict);
cJSON *divergence_as_json(const Divergence *divergence, Error *error);
void write_divergence(Writer writer, const Divergence *divergence);
