// Gives each job the released files of its own version: LTX-2.0 for A, and LTX-2.5 for B.
#pragma once

#include "bench/reproduce/jobs.h"

typedef struct {
    const char *either;        // a folder that holds one version or both, or NULL
    const char *of[WRITE_UPS]; // a folder that must hold this job's, or NULL
} Folders;

// A job whose version is in none of them keeps its synthetic weights. `paths` get what the jobs point to, for free().
void choose_weights(Folders folders, Jobs *jobs, char *paths[WRITE_UPS], Error *error);

// Opens the shared plan of a job with such files. It refuses quantized ones, since the stock pipelines ran in bf16.
bool open_plan_with_weights(Plan *plan, Ltx2Job job, Error *error);
