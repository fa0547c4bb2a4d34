// How far one clip is from another: the figures, and the pictures that show them.
#pragma once

#include "bench/compare/reader.h"
#include "bench/shared/writer.h"
#include "media/image.h"
#include "media/output_file.h"

// ---- distance.c: the figures, in one pass that holds three frames of each run

typedef struct {
    ClipReader *runs[RUNS];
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

Distance measure_distance(const Pair *pair, Error *error);

// The overall error alone, which is quicker.
double measure_error(const Pair *pair, Error *error);

// Reads a frame of each run, and reports the progress. False after a failure.
bool read_pair(const Pair *pair, int64_t index, float *const frames[RUNS], Error *error);

bool sample_rates_differ(const Pair *pair);

// ---- ssim.c. A frame is [height][width][3] in [0, 1]. The result does not depend on the number of threads

enum { SSIM_WINDOW = 11 }; // which is therefore the least side of a frame

double structural_similarity(const float *a, const float *b, Grid size, int threads, Error *error);

// ---- findings.c: a distance as JSON, whose fields docs/compare.md lists, and that JSON in words

// The figures alone, and then the whole report, with what the runs are and what the reader should bear in mind.
void add_distance(cJSON *json, const Distance *distance);
cJSON *findings_of(const Pair *pair, const Distance *distance, Error *error);

void write_findings(Writer writer, const cJSON *findings);

// ---- pictures.c: a frame of both runs as 8-bit pictures, with their amplified difference

enum { DIFFERENCE = RUNS, VIEWS };

typedef struct {
    Image of[VIEWS];
    int64_t shrink; // each pixel is the mean of a square of the frame's, this many on a side
    double gain;    // of the difference
} Views;

// The power of two that makes the worst frame's difference plain to see. One gain serves the whole clip.
double gain_for(const Distance *distance);

// As large as `most_pixels` each allows. Free them even if this fails.
Views new_views(Grid size, int64_t most_pixels, double gain, Error *error);
void draw_views(const Views *views, Grid size, float *const frames[RUNS]);
void free_views(Views *views);

// One picture that can stand in a lesson: the three views, each under its label. The caller frees its pixels. It
// coarsens the view of the difference in place.
Image draw_side_by_side(const Views *worst, const cJSON *findings, Error *error);

// ---- page.c: page.html, page.css and page.js in one file, with the findings, the pictures and the sound as JSON

// The most pixels that each frame's views may have.
int64_t page_pixels(Grid size);

// Begins the page's media with the sound, and with how the frames will be shown. For cJSON_Delete().
cJSON *new_page_media(const Pair *pair, const Views *views, Error *error);

// Every frame in turn, and the worst frame once more, as large as it can be and without loss.
void add_page_frame(cJSON *media, const Views *views, Grid size, Error *error);
void add_page_still(cJSON *media, const Views *worst, Error *error);

void print_comparison_page(FILE *file, const cJSON *findings, const cJSON *media, Error *error);

// ---- comparison.c

// Everything that is made of two runs. It holds no file, so it can outlive them and be written later.
typedef struct {
    Distance distance;
    cJSON *findings;
    Image side_by_side; // these two only if they were asked for
    cJSON *page_media;
} Comparison;

// Free it even if this fails.
Comparison compare_pair(const Pair *pair, bool wants_side_by_side, bool wants_page, Error *error);
void free_comparison(Comparison *comparison);

// Each writes a file for output_end, or nothing if the path is NULL.
OutputFile write_side_by_side(const Comparison *comparison, const char *path, Error *error);
OutputFile write_comparison_page(const Comparison *comparison, const char *path, Error *error);
