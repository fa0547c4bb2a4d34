// The small files that lie beside some weights, such as Gemma's config.json.
#pragma once

#include <cJSON.h>

#include "runtime/error.h"

// A terminated copy for free(), or NULL with the error set.
char *read_text_file(const char *path, int most_mib, int64_t *bytes, Error *error);

// For cJSON_Delete(), or NULL with the error set. A BOM and CRLF do no harm.
cJSON *read_json_file(const char *path, int most_mib, Error *error);
