#include "runtime/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/numbers.h"

__attribute__((format(printf, 3, 0))) static void record(Error *error, Status status, const char *format,
                                                         va_list arguments) {
    if (failed(error))
        return;
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
}

bool fail(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(error, STATUS_FAILED, format, arguments);
    va_end(arguments);
    return false;
}

bool refuse(Error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(error, STATUS_REFUSED, format, arguments);
    va_end(arguments);
    return false;
}

void cancel(Error *error) {
    if (!failed(error))
        *error = (Error){STATUS_CANCELLED, "cancelled"};
}

bool out_of_memory(Error *error) {
    return fail(error, "out of memory. Close other programs or make a smaller clip");
}

void blame_memory_first(Error *error) {
    if (errno == ENOMEM)
        out_of_memory(error);
}

bool fail_to_write(Error *error, const char *path) {
    blame_memory_first(error);
    const char *remedy = errno == ENOSPC || errno == EDQUOT ? "Free some space on that disk, or choose another path"
                         : errno == EFBIG ? "Raise `ulimit -f`, or choose a disk that takes larger files"
                         : errno == EPIPE ? "Let the program that reads it read to the end"
                                          : "Choose another path";
    return fail(error, "cannot write %.1500s: %s. %s", path, strerror(errno), remedy);
}

void pass_on_failure(Error *error, const Error *attempt) {
    if (attempt->status == STATUS_FAILED && !failed(error))
        *error = *attempt;
}

void *allocate(Error *error, int64_t bytes) {
    void *memory = calloc(1, (size_t)larger(bytes, 1));
    if (!memory)
        fail(error,
             "out of memory: the host has no room for %.1f MiB more. Close other programs or make a smaller clip",
             (double)bytes / MIB);
    return memory;
}

char *formatted(Error *error, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        out_of_memory(error);
    return length < 0 ? NULL : text;
}

void *grow(Error *error, void *array, int64_t item_bytes, int64_t count, int64_t *capacity) {
    if (count < *capacity)
        return array;
    int64_t doubled = larger(2 * count, 16);
    void *grown = realloc(array, (size_t)(doubled * item_bytes));
    if (!grown) {
        out_of_memory(error);
        return array;
    }
    *capacity = doubled;
    return grown;
}
