// A ladder's files. They describe one measurement, so none is moved into place until all have been written.
#pragma once

#include "bench/ladder/figures.h"
#include "bench/ladder/ladder.h"

// Refuses a path that cannot be written, or that another file of the job has.
void check_ladder_outputs(const Ladder *ladder, Error *error);

// Writes them and publishes them with the ladder's clip or, if `error` is set, leaves everything as it was.
void publish_ladder(Ladder *ladder, const char *json, Results results, Error *error);
