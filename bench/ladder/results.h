// A finished ladder as JSON. docs/ladder.md lists the fields.
#pragma once

#include "bench/ladder/ladder.h"

// For cJSON_free(), or NULL with the error set.
char *results_as_json(const Ladder *ladder, Error *error);
