// The helpers that tests call while they run. harness_main.c collects the tests and runs them.
#include "harness.h"

#include <cJSON.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/numbers.h"

const char *reference_path(const char *relative) {
    const char *folder = getenv("LTX2_REFERENCE");
    return text("%s/%s", folder ? folder : "../shared", relative);
}

const char *either(const char *missing, const char *also_missing) {
    return missing ? missing : also_missing;
}

const char *missing_file(const char *path) {
    return file_exists(path) ? NULL : path;
}

const char *missing_reference(void) {
    return file_exists(reference_path("oracle")) ? NULL : "the reference data (make test REFERENCE=folder)";
}

bool full_run(void) {
    return getenv("LTX2_TEST_FULL") != NULL;
}

void assert_refused(const Error *error, const char *words) {
    ck_assert_msg(error->status == STATUS_REFUSED, "expected a refusal, got status %d: %s", error->status,
                  error->message);
    ck_assert_msg(strstr(error->message, words), "\"%s\" is not in: %s", words, error->message);
}

const char *text(const char *format, ...) {
    static char pool[1 << 22];
    static size_t used;
    char *start = pool + used;
    va_list arguments;
    va_start(arguments, format);
    used += (size_t)vsnprintf(start, sizeof pool - used, format, arguments) + 1;
    va_end(arguments);
    if (used > sizeof pool)
        abort();
    return start;
}

void *lasting(void *block) {
    static void *volatile *newest; // a chain of pairs
    void *volatile *pair = malloc(2 * sizeof *pair);
    ck_assert(block && pair);
    pair[0] = block;
    pair[1] = (void *)newest;
    newest = pair;
    return block;
}

void write_file(const char *path, const void *data, int64_t bytes) {
    FILE *file = fopen(path, "wb");
    ck_assert_msg(file, "cannot write %s", path);
    ck_assert_int_eq(fwrite(data, 1, (size_t)bytes, file), bytes);
    ck_assert_int_eq(fclose(file), 0);
}

char *read_file(const char *path, int64_t *bytes) {
    struct stat status;
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fstat(fileno(file), &status) == 0, "cannot read %s", path);
    char *data = calloc(1, (size_t)status.st_size + 1);
    ck_assert_int_eq(fread(data, 1, (size_t)status.st_size, file), status.st_size);
    fclose(file);
    if (bytes)
        *bytes = status.st_size;
    return data;
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

void write_string(const char *path, const char *contents) {
    write_file(path, contents, (int64_t)strlen(contents));
}

const char *read_text(const char *path) {
    return lasting(read_file(path, NULL));
}

cJSON *read_json(const char *path) {
    cJSON *json = cJSON_ParseWithOpts(read_text(path), NULL, true);
    ck_assert_msg(json, "%s is not JSON", path);
    return lasting(json);
}

int run_shell(const char *command, const char **output) {
    const char *log = scratch_path(".output");
    int status = system(text("(%s) >'%s' 2>&1", command, log));
    if (output)
        *output = read_text(log);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

const char *must_run(const char *format, ...) {
    FORMATTED_LINE(format);
    const char *output;
    ck_assert_msg(run_shell(line, &output) == 0, "%.500s failed: %.1500s", line, output);
    return output;
}

double relative_error(const float *got, const float *want, int64_t count, float centre) {
    double distance = 0, size = 0;
    for (int64_t i = 0; i < count; i++) {
        distance += ((double)got[i] - want[i]) * ((double)got[i] - want[i]);
        size += ((double)want[i] - centre) * ((double)want[i] - centre);
    }
    if (count == 0 || isnan(distance))
        return INFINITY;
    return distance == 0 ? 0 : sqrt(distance / size);
}
