// The library's trials of single ops (tests/conformance), with each failure turned into a test's.
#pragma once

#include "harness.h"
#include "tests/conformance/cases.h"

int trial_count(void); // for each case
Trial start_trial(const OpCase *op_case, int seed);
Trial start_tidy_trial(const OpCase *op_case, int seed);

Rig open_rig(Device *device, Error *error);
void close_rig(Rig rig);

// The image as it is after the op has run on the device, for free(). The trial's own image does not change.
char *run_trial(const Trial *trial, Rig rig);

void assert_same_bytes(const Trial *trial, char *got, char *want, const char *who);
void assert_defined(Trial *trial, const char *result);
