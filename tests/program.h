// Runs the ltx2 program as a user would.
#pragma once

#include <cJSON.h>

#include "harness.h"
#include "ltx2.h"

// A job that takes a fraction of a second. Later flags replace these.
#define TINY_JOB "--model synthetic:tiny --prompt 'A fox.' --width 64 --height 64 --num-frames 9 --threads 1"

// The write-ups' clip, only counted, and the guide that they give it for its last frame.
#define FULL_SIZE_JOB "--device dry --prompt x --width 1920 --height 1088 --num-frames 241"
#define LAST_FRAME " --image tests/parity/picture.png 240 0.7"

// TINY_JOB for the library, with the convolutional decoder.
Ltx2Job tiny_library_job(void);

// Something that was built with the tests, by its path in the build folder.
const char *built_path(const char *relative);

typedef struct {
    int status;
    const char *output; // both streams
} Outcome;

Outcome run_command(const char *format, ...) PRINTF_LIKE(1); // in a shell
Outcome run_generate(const char *flags, ...) PRINTF_LIKE(1);

// Runs a job that must succeed, and returns its report, which lives until the test ends.
const cJSON *report_of_job(const char *flags, ...) PRINTF_LIKE(1);
int64_t counter(const cJSON *report, const char *name);
const char *digests_of(const cJSON *report); // all three in one string

// `words` are pieces of the output, with | between them.
void assert_outcome(Outcome outcome, int status, const char *words);

// The flags that name the oracle's 2.5 files, with the convolutional decoder.
const char *oracle_model_flags(void);

// Each writes a PNG into the test's folder, and returns its path. It needs no FFmpeg if it is given with CRF 0.
const char *put_image(const char *name, const uint8_t *rgb, int64_t height, int64_t width);
const char *put_picture(const char *name, uint64_t seed); // small, and of noise
