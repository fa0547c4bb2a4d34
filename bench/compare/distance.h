// How far one run is from another, in one pass that holds three frames of each.
#pragma once

#include "bench/compare/footage.h"

enum { A, B, RUNS };

typedef struct {
    Footage *runs[RUNS];
    int threads;       // 0 for every core
    double frame_rate; // 0 for the runs' own

    // Optional. It is told what share of a pass through the frames is done, and may set the error to stop it.
    void (*progress)(void *context, double fraction, Error *error);
    void *context;
} Pair;

// Every error is a mean square.
typedef struct {
    double error, ssim;
} FrameDistance;

typedef struct {
    Grid size;
    FrameDistance *frames; // for free()
    FrameDistance overall;
    int64_t worst_frame;

    // Where a loop closes, each run jumps from its last frame to its first. NAN in a clip of one frame.
    double jump[RUNS], usual_step[RUNS]; // between those two frames, and between neighbours on average
    double seam_error;                   // between A's jump and B's

    double audio_snr; // NAN if no samples were compared
    int64_t samples;
} Distance;

// Refuses runs whose frames cannot be set side by side.
bool check_pair(const Pair *pair, Error *error);

Distance measure_distance(const Pair *pair, Error *error);

// The overall error alone, which is quicker.
double measure_error(const Pair *pair, Error *error);

// Reads a frame of each run, and reports the progress. False after a failure.
bool read_pair(const Pair *pair, int64_t index, float *const frames[RUNS], Error *error);

bool sample_rates_differ(const Pair *pair);
