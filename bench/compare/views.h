// A frame of both runs as 8-bit pictures, with their amplified difference.
#pragma once

#include "bench/compare/distance.h"
#include "media/image.h"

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
