// The jobs on a device that computes: warm, in interleaved rounds, with the board's energy.
#pragma once

#include "bench/reproduce/counts.h"

typedef struct {
    Times rounds[LTX2_MAX_ROUNDS];
    int count;
    Phrase digests;          // of its clip, if it is to equal its job's first; UNSTEADY if two runs differed
    Phrase no_fp4, no_nvenc; // why it ran without them, or empty
    Phrase why_not;          // it cannot run here, or empty
    bool loses_device;       // it failed, and so would all that the process ran after it
} Runs;

#define UNSTEADY "its runs differed"

typedef struct {
    const char *device; // NULL if nothing is timed
    bool is_rehearsal;  // small jobs, whose times say nothing of the write-ups'
    Board board;
    Phrase jobs[WRITE_UPS];
    char setups[WRITE_UPS][LTX2_DIGEST_SIZE]; // a digest of all that the times depend on
    Runs of[VERSIONS];
    bool has_failure; // a run went wrong, which is more than not fitting
} Timings;

typedef struct {
    Jobs jobs;
    int rounds;
    const char *progress; // the file that finished rounds are kept in
    bool starts_afresh;
    const Counts *counts;
    FILE *log;
} Session;

// Quick: finds which versions fit, takes up the saved rounds, and says how long the rest will take.
void prepare_timings(Timings *timings, const Session *session, Error *error);
void run_timings(Timings *timings, const Session *session, Error *error);

typedef enum { BYTES_NOT_COMPARED, BYTES_EQUAL, BYTES_DIFFER } Equality;

// Whether every run of a version made the clip of its job's first version.
Equality equality_of(const Timings *timings, Version version);

// From progress.c.
void add_text(cJSON *object, const char *name, const char *text); // null if it is empty
cJSON *timings_as_json(const Timings *timings);
void save_progress(const Timings *timings, const char *path, Error *error);
void note_setup(Timings *timings, WriteUp write_up, const Plan *plan);
void load_progress(Timings *timings, WriteUp write_up, const Session *session, Error *error);
char *read_small_file(const char *path); // for free(), or NULL
