// One job, run by each of a range of chapters: once for the gate, and then in rounds for the clock.
#pragma once

#include "bench/ladder/gate.h"
#include "bench/ladder/looks.h"
#include "setup/rehearsal.h"

#define NOWHERE "/dev/null"

enum { TOTAL = STAGES, TIMES }; // a run's times are its stages', and then their sum

struct Contender {
    const Chapter *chapter;
    char label[48]; // "9 whole-frame"
    Promise promise;
    Recipe recipe;
    bool has_no_tiles;
    Tiling tiling;
    Ltx2Report report; // of its first run
    Trail trail;       // likewise
    Look look;         // likewise
    char breach[256];  // how it broke the gate, or empty
    double seconds[TIMES][LTX2_MAX_ROUNDS], watt_hours[LTX2_MAX_ROUNDS];
    Trace *trace;
};

struct Ladder {
    Ltx2Job job;        // as the caller gave it
    Ltx2Ladder options; // `rounds` is the number that will be run, which may be 0
    Ltx2Engine *engine; // so that the device stays open, and the weights on it
    Plan plan;          // shared by every run
    Contender *contenders;
    int count;

    // The first contender or, if that changes the look, the chapter before it. That one lies just ahead of the others,
    // runs once to be compared with, and is not reported.
    Contender *first_to_run;
    const Chapter *reference; // which made the f32 reference, or NULL if there is none
    Drafts drafts;            // of the last chapter's clip

    int runs, runs_done;
    char last_warning[sizeof(Ltx2Error)];
};

// Refuses bad input. The ladder must stay where it is, and be closed even if this fails.
bool ladder_open(Ladder *ladder, const Ltx2Job *job, const Ltx2Ladder *options, Error *error);
void ladder_close(Ladder *ladder);

// Runs it and writes its files. Returns the table, for free(), even if a broken gate has set the error.
char *ladder_run(Ladder *ladder, Error *error);

// From rounds.c.
void run_rounds(Ladder *ladder, Error *error);
Plan plan_of(const Ladder *ladder, const Contender *contender, bool keeps_outputs);
void tell_progress(const Ladder *ladder, const char *stage, bool writing, Error *error); // between runs; may cancel
const Contender *first_breach(const Ladder *ladder);                                     // or NULL
