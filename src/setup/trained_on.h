// A transformer's file may say what it was trained on, under the metadata key `trained_on`; pocket/README.md has the
// format. The released files do not.
#pragma once

#include "ltx2.h"
#include "weights/checkpoint.h"

// Gives `job` the model's own size wherever `given` left it to the default.
void take_trained_size(const Checkpoint *transformer, const Ltx2Job *given, Ltx2Job *job, Error *error);

// Warns if the size or a word of the prompt is new to the model, and says what it knows. `tokens` is the prompt's
// count.
void note_what_is_unlearned(const Checkpoint *transformer, const Ltx2Job *job, int64_t tokens, Error *error);
