// The results as files: Markdown, JSON, and the table in a page of the docs.
#pragma once

#include "bench/reproduce/print.h"

typedef struct {
    char *markdown, *json;
    const char *page; // or NULL
} ResultPaths;

void check_result_paths(ResultPaths paths, Error *error);

// None is moved into place until all have been written.
void write_results(ResultPaths paths, const Claims *claims, const Evidence *evidence, Error *error);
