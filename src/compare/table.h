// The library prints nothing, so a command's table is printed to memory.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"

typedef struct {
    FILE *file;
    char *text;
    size_t length;
} Table;

// The table must stay where it is until its end. False if the error is set.
static inline bool table_begin(Table *table, Error *error) {
    *table = (Table){0};
    table->file = failed(error) ? NULL : open_memstream(&table->text, &table->length);
    return table->file || fail(error, "out of memory");
}

// The text for free(), or NULL if the error is set.
static inline char *table_end(Table *table, Error *error) {
    if (table->file && (ferror(table->file) | fclose(table->file)) != 0)
        fail(error, "out of memory");
    if (!failed(error))
        return table->text;
    free(table->text);
    return NULL;
}
