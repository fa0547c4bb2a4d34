// One part of a model on the dry device, with the inputs that a job would give it.
#pragma once

#include "setup/plan.h"

// The plan has the other parts. A part with thousands of weights, or one of over 16 GiB, is cancelled.
void rehearse_part(const Plan *plan, const char *chapter, Checkpoint *part, Error *error);
