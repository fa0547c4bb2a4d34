// Small text files: those that lie beside some weights, such as Gemma's config.json, and those that people write.
#pragma once

#include <cJSON.h>

#include "runtime/error.h"

// A terminated copy for free(), or NULL with the error set.
char *read_text_file(const char *path, int most_mib, int64_t *bytes, Error *error);

// A file that someone typed, or a pipe, as UTF-8 whose lines end in \n. It may be UTF-8, or UTF-16 with a byte order
// mark, and have any system's line ends. For free(), or NULL with the error set.
char *read_lines(const char *path, int most_mib, Error *error);

// For cJSON_Delete(), or NULL with the error set. A BOM and CRLF do no harm.
cJSON *read_json_file(const char *path, int most_mib, Error *error);
