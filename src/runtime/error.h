// A sticky error. The first failure is kept and later ones are ignored, so a long run of calls needs one check, at the
// end.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// STATUS_MISPLACED: the work is whole, but an output could not take its name, and is kept under another.
typedef enum { STATUS_OK, STATUS_FAILED, STATUS_REFUSED, STATUS_CANCELLED, STATUS_MISPLACED } Status;

typedef struct {
    Status status;
    char message[2048];
} Error;

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

// The work went wrong. Returns false, for `return fail(...)`.
bool fail(Error *error, const char *format, ...) PRINTF_LIKE(2);

// The user's input is wrong: the message names the cause and the remedy. Returns false.
bool refuse(Error *error, const char *format, ...) PRINTF_LIKE(2);

void cancel(Error *error);

// For an allocation that another library made for us. Returns false.
bool out_of_memory(Error *error);

// Call it before a message about a call that set errno. If that call lacked memory, the file is not to blame.
void blame_memory_first(Error *error);

// For a call that set errno. The remedy follows from the cause. Returns false.
bool fail_to_write(Error *error, const char *path);

// What was only tried has an error of its own. Its refusal may be passed over, but not its failure.
void pass_on_failure(Error *error, const Error *attempt);

static inline bool failed(const Error *error) {
    return error->status != STATUS_OK;
}

// Zeroed host memory for free(), or NULL with the error set.
void *allocate(Error *error, int64_t bytes);

// A string for free(), or NULL with the error set.
char *formatted(Error *error, const char *format, ...) PRINTF_LIKE(2);

// Grows a heap array, if need be, so that array[count] exists. False with the error set if it cannot.
#define MAKE_ROOM(error, array, count, capacity)                                                                       \
    ((array) = grow(error, array, sizeof *(array), count, &(capacity)), (count) < (capacity))
void *grow(Error *error, void *array, int64_t item_bytes, int64_t count, int64_t *capacity);
