// Telling the user how often the lossy attention kernels ran, and why not.
#pragma once

#include "pipelines/run.h"

// One warning for all that was declined. A rehearsal can give it before the long work starts.
void warn_of_declined_calls(const Run *run);

int64_t sparse_offers_in(const Run *run, SparseOffer verdict); // both stages

void report_offers(Ltx2Report *report, const Run *run);
