// One run of a plan, from its rehearsal to its outputs. A plan can be run any number of times.
#pragma once

#include "pipelines/run.h"

// Outputs that are complete, but not yet in place. None replaces an earlier file until all are known to be good.
typedef struct {
    ClipWriter *clip;
    OutputFile dump, ops, trace, report;
} Drafts;

// What run_plan does before its work, for a caller that will come to this plan only after other runs: checks its memory
// and outputs, and warns if `runs` like it will take long for want of a GPU.
void check_plan(const Plan *plan, int runs, Error *error);

// The load stage is charged from the time `began`. `trace` and `trail` may be NULL; the caller frees the trail.
Ltx2Report run_plan(const Plan *plan, double began, Trace *trace, Trail *trail, Drafts *drafts, Error *error);

// Moves the drafts into place or, if the work failed, removes them.
void publish(Drafts *drafts, Error *error);
