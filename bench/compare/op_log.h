// Reads a file of --dump-ops. What is said of each op comes into memory, and values are read when they are wanted.
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "bench/instruments/op_dump.h"
#include "runtime/error.h"

enum { MAX_LOGGED_OPS = 1 << 22, NO_OP = -1 };

typedef struct {
    char name[16];
    Dtype dtype;
    bool packed;
    int64_t rows, columns;
    Summary summary;
    int64_t values_at; // in the file, or 0 if it has none
} LoggedTensor;

typedef struct {
    char *place, *op, *weight; // the last may be NULL
    int count;
    LoggedTensor wrote[MAX_WRITTEN];
} LoggedOp;

typedef struct {
    const char *path;
    char *name; // the path, fit to be printed
    FILE *file;
    cJSON *job; // its settings, all strings
    LoggedOp *ops;
    int64_t count, capacity;
    int64_t first_nan; // the first op to write a NaN or an infinity, or NO_OP
    enum { CUT_SHORT, RUN_FAILED, RUN_FINISHED } end;
    char *failure; // the message of a run that failed

    int64_t lines_read;
    char *line;
    unsigned char *stored;
    float *values; // see read_values
} OpLog;

// Close it even if this fails. A file that is cut short is read as far as it goes.
bool op_log_open(OpLog *log, const char *path, Error *error);
void op_log_close(OpLog *log);

// Puts a tensor's next line in log->values, and returns its length. `first` must go on from the last call, or be 0.
int64_t read_values(OpLog *log, const LoggedTensor *tensor, int64_t first, Error *error);

// Two lines: the file with its length and its end, and the job's settings.
void print_log_heading(FILE *file, const char *label, const OpLog *log);

static inline int stage_length(const LoggedOp *op) {
    return (int)strcspn(op->place, "/");
}
