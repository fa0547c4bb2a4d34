// What the files of `ltx2 conformance` share.
#pragma once

#include <cJSON.h>

#include "ltx2.h"
#include "tests/conformance/cases.h"

// ---- One trial (checks.c)

typedef struct {
    Rig rig, reference;
    bool tries_far_apart;
} Bench;

// How one op has done. The counts are of checks.
typedef struct {
    bool is_implemented;
    int64_t passed, failed, declined;
    int64_t results, exact_results; // of the passed definitions, and those with the reference's very bytes
    char why_declined[LTX2_REASON_SIZE];
    struct {
        const char *op_case, *check;
        int trial;
        char message[1024];
        OperandList operands;
    } first_failure;
} Score;

// Trials are numbered from 1. `error` is set only if the test itself cannot go on.
void run_checks(Bench *bench, const OpCase *op_case, int number, Score *score, Error *error);

// ---- What the whole test found, as a table and as JSON (results.c)

typedef struct {
    Ltx2Conformance options; // with the defaults filled in
    char device[80];         // "cpu", or "the port mine"
    char why_not_far[160];   // why offsets past 32 bits were not tried, or empty
    bool was_asked[OP_KINDS];
    Score scores[OP_KINDS];
} Conformance;

Ltx2Verdicts verdicts_of(const Conformance *test);

// These are for free(), or NULL with the error set.
char *rerun_command(const Conformance *test, OpKind kind, int trial, Error *error);
char *conformance_table(const Conformance *test, Error *error);

cJSON *conformance_as_json(const Conformance *test, Error *error);
