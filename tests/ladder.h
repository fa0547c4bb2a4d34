// What the tests of the ladder, its energy and its trace share.
#pragma once

#include "bench/ladder/ladder.h"
#include "bench/ladder/report.h"
#include "program.h"

// The tiny job, made quicker still.
Ltx2Job tiny_ladder_job(void);

Outcome run_ladder(const char *flags);

// These live until the test ends.
const char *scratch_text(const char *name);
const cJSON *scratch_json(const char *name);

// `words` are pieces of the text, with | between them.
void assert_words(const char *whole, const char *words);
