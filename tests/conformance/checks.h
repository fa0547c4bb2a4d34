// What is asked of a device in each trial: that the op is as defined, and keeps the promises that the chapters rely on.
#pragma once

#include "ltx2.h"
#include "runtime/op_facts.h"
#include "tests/conformance/trial.h"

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
