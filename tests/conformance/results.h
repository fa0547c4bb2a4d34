// What a conformance test found, as a table and as JSON.
#pragma once

#include <cJSON.h>

#include "tests/conformance/checks.h"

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
