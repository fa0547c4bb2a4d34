// A finished ladder as JSON, whose fields docs/ladder.md lists, and as files.
#pragma once

#include "bench/ladder/ladder.h"
#include "bench/ladder/report.h"

// For cJSON_free(), or NULL with the error set.
char *results_as_json(const Ladder *ladder, Error *error);

// ---- outputs.c

// Refuses a path that cannot be written, or that another file of the job has.
void check_ladder_outputs(const Ladder *ladder, Error *error);

// Writes them and publishes them with the ladder's clip or, if `error` is set, leaves everything as it was.
void publish_ladder(Ladder *ladder, const char *json, Results results, Error *error);
