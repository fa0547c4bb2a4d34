// What every test file shares. One program runs them all from the repository's root, a suite on each core;
// CK_RUN_SUITE=name and CK_RUN_CASE=name choose among them.
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

#undef fail // Check's old macro, which would hide ours

#include "runtime/error.h"
#include "tests/conformance/random.h"

// SUITE(name) { ... } declares a suite. Its body fills `suite`, and must not start threads: tests are forked.
#define SUITE(name)                                                                                                    \
    static void fill_##name(Suite *suite);                                                                             \
    __attribute__((constructor)) static void register_##name(void) {                                                   \
        register_suite(#name, fill_##name);                                                                            \
    }                                                                                                                  \
    static void fill_##name(Suite *suite)

void register_suite(const char *name, void (*fill)(Suite *suite));

// Adds a test as a case of its own name, run `count` times with _i counting from 0.
void add_test(Suite *suite, const TTest *test, int count);

// The same, unless `missing` says what the test needs and lacks. Then its runs are counted as skipped.
void add_test_unless(const char *missing, Suite *suite, const TTest *test, int count);

// The same, for a test of which `make test` has time for only the first `quick` runs. It counts the others as skipped,
// and `make test-slow` makes just those.
void add_slow_test(const char *missing, Suite *suite, const TTest *test, int quick, int count);

// The reference data is too large for the repository; LTX2_REFERENCE names its folder.
const char *reference_path(const char *relative);
const char *missing_reference(void); // for add_test_unless: NULL if the data is there

// The ltx2 program that was built with these tests.
const char *program_path(void);

// True under `make test-full`, in which a run tries more cases. It never decides whether a test is added.
bool full_run(void);

#define ASSERT_OK(error) ck_assert_msg(!failed(error), "%s", (error)->message)

// Asserts that the input was refused with a message that holds `words`.
void assert_refused(const Error *error, const char *words);

// Formats a string that lives until the test ends.
const char *text(const char *format, ...) PRINTF_LIKE(1);

// A path in this test's own empty folder, which is removed after the run.
const char *scratch_path(const char *name);

void write_file(const char *path, const void *data, int64_t bytes);
char *read_file(const char *path, int64_t *bytes); // NUL-terminated, for free(); `bytes` may be NULL
bool file_exists(const char *path);

// Runs a shell command and returns its exit status. `output`, which may be NULL, gets both of its output streams.
int run_shell(const char *command, const char **output);

// |got - want| / |want| after `centre` is taken from both. Infinite if a value is NaN, so that no limit passes it.
double relative_error(const float *got, const float *want, int64_t count, float centre);
