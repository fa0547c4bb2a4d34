// Keeps a run's frames and sound, so that the next chapter's can be compared with them. Ten seconds of 1080p
// are 6 GB of floats, so the frames go to a temporary file, which has no name and cannot be left behind.
#pragma once

#include "bench/compare/reader.h"
#include "bench/instruments/record.h"
#include "setup/plan.h"

// Refuses if the temporary folder has no room for so many clips of this size.
void check_room_for_clips(Grid clip, int count, Error *error);

typedef enum { AS_PLANNED, DECODED_IN_F32 } DecodeAs;

// Runs a plan that has no outputs to keep. `clip` is left closed after a failure. `trail` may be NULL.
Ltx2Report run_keeping_clip(const Plan *plan, DecodeAs kind, Trail *trail, ClipReader *clip, Error *error);
