// A stdio stream that writes into memory. open_memstream() would drop what it had no room for, and report nothing.
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
    FILE *stream;
    char *bytes;
    int64_t length, capacity;
} MemoryFile;

// NULL if there is no memory. The file must stay where it is, and be closed even then.
FILE *memory_file_open(MemoryFile *file);

// All that was written and a NUL, for free(). NULL with the error set.
char *memory_file_close(MemoryFile *file, Error *error);
