// The checks on a job that need no file, and the rules for a clip's size.
#pragma once

#include "ltx2.h"
#include "runtime/error.h"

enum { MAX_SIDE = 8192, MAX_FRAMES = 4097, MAX_TOKENS = 1 << 20, MAX_THREADS = 1024 };

// Fills in the defaults. `num_frames` stays 0 if it was, since the model decides what that means.
Ltx2Job checked_job(const Ltx2Job *given, Error *error);

void check_size(const Ltx2Job *job, Error *error);
void check_tiles(const Ltx2Job *job, Error *error);

// The checks that wait for the clip's length.
bool check_length(const Ltx2Job *job, int64_t frames, Error *error);

// The valid frame count for a predicted duration, within the job's range.
int64_t frames_for_seconds(const Ltx2Job *job, double seconds);

void warn(const Ltx2Job *job, const char *format, ...) PRINTF_LIKE(2);

// The internal error, as the public header has it. `out` may be NULL.
Ltx2Status public_status(const Error *error, Ltx2Error *out);
