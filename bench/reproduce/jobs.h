// The two write-ups' jobs, as far as they can be inferred, and the versions of each that their claims compare.
#pragma once

#include "bench/shared/figures.h"
#include "setup/plan.h"

typedef enum { WRITE_UP_A, WRITE_UP_B, WRITE_UPS } WriteUp;

static inline char letter_of(WriteUp write_up) {
    return (char)('A' + write_up);
}

typedef struct {
    Ltx2Job of[WRITE_UPS];
} Jobs;

// Each is for the dry device, with synthetic weights.
Ltx2Job job_of_write_up(WriteUp write_up);
Ltx2Job job_for_rehearsal(WriteUp write_up); // the same, small enough for any CPU

typedef enum {
    A_BASE,
    A_SIGMA,
    A_MASK,
    A_GRAPH_WITH_READS,
    A_GRAPH,
    B_STOCK,
    B_LOSSLESS,
    B_WHOLE_FRAME,
    B_INT8,
    B_FP4,
    B_REBUILT,
    B_STOCK_TRACED,
    B_MASKED,
    B_SPLIT,
    VERSIONS
} Version;

typedef struct {
    WriteUp write_up;
    bool is_traced; // it is run once, for the time of each kind of kernel
    const char *name;
    const char *chapter, *with[2], *without[2];
} VersionSettings;

extern const VersionSettings VERSION_SETTINGS[VERSIONS];

#define FOR_EACH_VERSION(version, of)                                                                                  \
    for (Version version = 0; (version) < VERSIONS; (version)++)                                                       \
        if (VERSION_SETTINGS[version].write_up == (of))

// One plan serves every version, so that the device stays open and all read the same files. Close it even if this
// fails.
bool open_shared_plan(Plan *plan, Ltx2Job job, Error *error);
Plan plan_for_version(const Plan *shared, Version version, Error *error);

Phrase describe_plan(const Plan *plan); // "1920x1088, 241 frames, distilled, synthetic:22b"

// ---- weights.c: each job gets the released files of its own version, LTX-2.0 for A and LTX-2.5 for B

typedef struct {
    const char *either;        // a folder that holds one version or both, or NULL
    const char *of[WRITE_UPS]; // a folder that must hold this job's, or NULL
} Folders;

// A job whose version is in none of them keeps its synthetic weights. `paths` get what the jobs point to, for free().
void choose_weights(Folders folders, Jobs *jobs, char *paths[WRITE_UPS], Error *error);

// Opens the shared plan of a job with such files. It refuses quantized ones, since the stock pipelines ran in bf16.
bool open_plan_with_weights(Plan *plan, Ltx2Job job, Error *error);
