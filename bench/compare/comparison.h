// Everything that is made of two runs. It holds no file, so it can outlive them and be written later.
#pragma once

#include <cJSON.h>

#include "bench/compare/distance.h"
#include "media/image.h"
#include "media/output_file.h"

typedef struct {
    Distance distance;
    cJSON *findings;
    Image side_by_side; // these two only if they were asked for
    cJSON *page_media;
} Comparison;

// Free it even if this fails.
Comparison compare_pair(const Pair *pair, bool wants_side_by_side, bool wants_page, Error *error);
void free_comparison(Comparison *comparison);

// Each writes a file for output_end, or nothing if the path is NULL.
OutputFile write_findings(const Comparison *comparison, const char *path, Error *error);
OutputFile write_side_by_side(const Comparison *comparison, const char *path, Error *error);
OutputFile write_comparison_page(const Comparison *comparison, const char *path, Error *error);
