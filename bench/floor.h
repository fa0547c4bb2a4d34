// The roofline model: an op takes its arithmetic at a card's peak or its bytes at the card's bandwidth, whichever is
// longer. docs/roofline.md says what that leaves out.
#pragma once

#include "pipelines/run.h"

typedef struct {
    const char *name, *kernels;
    double f32, bf16, int8, fp4; // operations a second, dense
    double bytes;                // a second
} Card;

extern const Card H100, H200, RTX_PRO_6000;

double least_seconds(const Card *card, const Op *op);

// Takes a plan for the dry device through `device`, a copy of that one which looks at the ops. Close the run after.
void run_dry(Run *run, const Plan *plan, Device *device, Error *error);
