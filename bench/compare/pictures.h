// A frame of both runs as 8-bit pictures, with their amplified difference, and the two files that show such views.
#pragma once

#include "bench/compare/comparison.h"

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
