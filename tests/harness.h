// What every test file shares. One program runs them all from the repository's root, a suite on each core;
// CK_RUN_SUITE=name and CK_RUN_CASE=name choose among them.
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stdint.h>

#undef fail // Check's old macro, which would hide ours

#include "runtime/error.h"
#include "tests/conformance/random.h"

// How a test is run. Every field may be left out.
typedef struct {
    int runs;           // with _i counting from 0; once by default
    int quick;          // `make test` has time for only the first so many, and `make test-slow` makes the others
    bool slow;          // it has time for none
    const char *unless; // what the test needs and lacks, or NULL. Then its runs are counted as skipped,
    int but_first;      // but for the first so many
} TestOptions;

// TEST(name, .runs = 3) { ... } joins the suite that is named after its file. The options are worked out before
// the test is forked, so they must not start threads.
#define TEST(name, ...) DEFINE_TEST(__FILE__, name, __VA_ARGS__)

// The same, in another suite. A suite has one core, so the emulator's slow tests have their own.
#define TEST_IN(suite, name, ...) DEFINE_TEST(#suite, name, __VA_ARGS__)

#define DEFINE_TEST(suite_name, name, ...)                                                                             \
    static void name##_body(int _i);                                                                                   \
    static void name##_add(Suite *suite) {                                                                             \
        static const TTest test = {#name, name##_body, __FILE__, __LINE__};                                            \
        add_to_suite(suite, &test, (TestOptions){__VA_ARGS__});                                                        \
    }                                                                                                                  \
    __attribute__((constructor)) static void name##_register(void) {                                                   \
        register_test(suite_name, name##_add);                                                                         \
    }                                                                                                                  \
    static void name##_body(int _i)

void register_test(const char *suite, void (*add)(Suite *suite));
void add_to_suite(Suite *suite, const TTest *test, TestOptions options);

// For .unless: NULL, or what is missing.
const char *either(const char *missing, const char *also_missing);
const char *missing_file(const char *path);
const char *missing_reference(void);

// The reference data is too large for the repository; LTX2_REFERENCE names its folder.
const char *reference_path(const char *relative);

// The ltx2 program that was built with these tests.
const char *program_path(void);

// True under `make test-full`, in which a run tries more cases. It never decides whether a test is added.
bool full_run(void);

// Declares `line`, and formats into it the arguments of a function such as printf.
#define FORMATTED_LINE(format)                                                                                         \
    char line[16384];                                                                                                  \
    va_list arguments;                                                                                                 \
    va_start(arguments, format);                                                                                       \
    ck_assert_int_lt(vsnprintf(line, sizeof line, format, arguments), (int)sizeof line);                               \
    va_end(arguments)

#define ASSERT_OK(error) ck_assert_msg(!failed(error), "%s", (error)->message)

// Asserts that the input was refused with a message that holds `words`.
void assert_refused(const Error *error, const char *words);

// Formats a string that lives until the test ends.
const char *text(const char *format, ...) PRINTF_LIKE(1);

// Holds a block from malloc() or cJSON until the test ends, so that it does not count as leaked. Returns it.
void *lasting(void *block);

// A path in this test's own empty folder, which is removed after the run.
const char *scratch_path(const char *name);

void write_file(const char *path, const void *data, int64_t bytes);
char *read_file(const char *path, int64_t *bytes); // NUL-terminated, for free(); `bytes` may be NULL
bool file_exists(const char *path);
void write_string(const char *path, const char *contents);

// These live until the test ends.
const char *read_text(const char *path);
struct cJSON *read_json(const char *path);

// Runs a shell command and returns its exit status. `output`, which may be NULL, gets both of its output streams.
int run_shell(const char *command, const char **output);

// Runs one that must succeed, and returns its output.
const char *must_run(const char *format, ...) PRINTF_LIKE(1);

// |got - want| / |want| after `centre` is taken from both. Infinite if a value is NaN, so that no limit passes it.
double relative_error(const float *got, const float *want, int64_t count, float centre);
