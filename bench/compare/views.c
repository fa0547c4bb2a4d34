// The difference is taken before anything is shrunk or rounded to 8 bits, so it shows what the figures measured.
#include "bench/compare/views.h"

#include <stdlib.h>

#include "runtime/numbers.h"

double gain_for(const Distance *distance) {
    const double brightness = 1.0 / 8; // which the root mean square stays under
    double typical = sqrt(distance->frames[distance->worst_frame].error);
    return typical > 0 ? fmax(exp2(floor(log2(brightness / typical))), 1) : 1;
}

Views new_views(Grid size, int64_t most_pixels, double gain, Error *error) {
    Views views = {.shrink = 1, .gain = gain};
    while (divide_up(size.height, views.shrink) * divide_up(size.width, views.shrink) > most_pixels)
        views.shrink++;
    int64_t height = divide_up(size.height, views.shrink), width = divide_up(size.width, views.shrink);
    for (int view = 0; view < VIEWS; view++)
        views.of[view] = (Image){allocate(error, height * width * 3), height, width};
    return views;
}

// The difference is a grey: the mean of its size over the three colours.
static void draw_pixel(const Views *views, Grid size, float *const frames[RUNS], int64_t row, int64_t column) {
    int64_t top = row * views->shrink, bottom = smaller(top + views->shrink, size.height);
    int64_t left = column * views->shrink, right = smaller(left + views->shrink, size.width);
    float sums[RUNS][3] = {0}, gaps = 0, area = (float)((bottom - top) * (right - left));
    for (int64_t y = top; y < bottom; y++)
        for (int64_t at = (y * size.width + left) * 3; at < (y * size.width + right) * 3; at += 3)
            for (int channel = 0; channel < 3; channel++) {
                sums[A][channel] += frames[A][at + channel];
                sums[B][channel] += frames[B][at + channel];
                gaps += fabsf(frames[A][at + channel] - frames[B][at + channel]);
            }
    int64_t pixel = (row * views->of[A].width + column) * 3;
    for (int run = A; run < RUNS; run++)
        for (int channel = 0; channel < 3; channel++)
            views->of[run].rgb[pixel + channel] = colour_code(sums[run][channel] / area);
    memset(views->of[DIFFERENCE].rgb + pixel, colour_code((float)(gaps * views->gain / (3 * area))), 3);
}

void draw_views(const Views *views, Grid size, float *const frames[RUNS]) {
    for (int64_t row = 0; row < views->of[A].height; row++)
        for (int64_t column = 0; column < views->of[A].width; column++)
            draw_pixel(views, size, frames, row, column);
}

void free_views(Views *views) {
    for (int view = 0; view < VIEWS; view++)
        free(views->of[view].rgb);
    *views = (Views){0};
}
