// How a target says that a reader went wrong in a way that no sanitizer sees.
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

void broken_promise(const char *promise, const char *file, int line) {
    fprintf(stderr, "%s:%d: broken promise: %s\n", file, line, promise);
    abort();
}

Status verdict(const Error *error) {
    if (error->status == STATUS_FAILED)
        fprintf(stderr, "%s\n", error->message);
    REQUIRE(error->status != STATUS_FAILED);
    REQUIRE(failed(error) == (error->message[0] != '\0'));
    return error->status;
}
