// The library prints nothing, so a command's table is printed to memory.
#pragma once

#include <stdlib.h>

#include "runtime/text.h"

typedef MemoryFile Table;

// The table must stay where it is until its end. False if the error is set.
static inline bool table_begin(Table *table, Error *error) {
    *table = (Table){0};
    return !failed(error) && (memory_file_open(table) || out_of_memory(error));
}

// Once this has passed, the table is whole, and the command's files may replace the old ones.
static inline void table_check(Table *table, Error *error) {
    if (table->stream && (fflush(table->stream) != 0 || ferror(table->stream)))
        out_of_memory(error);
}

// The text for free(), or NULL if the error is set.
static inline char *table_end(Table *table, Error *error) {
    char *text = memory_file_close(table, error);
    if (!failed(error))
        return text;
    free(text);
    return NULL;
}
