#include "bench/compare/comparison.h"

#include <stb_easy_font.h>
#include <stdlib.h>

#include "media/image.h"
#include "runtime/numbers.h"

// ---- Views. The difference is taken before anything is shrunk or rounded, so it shows what the figures measured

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

// ---- The side-by-side

// In pixels of the lettering, which is enlarged with the pictures.
enum { MARGIN = 4, LINE = 14, LEAST_COLUMN = 128, LEAST_WIDTH_FOR_LARGER_LETTERS = 640 };
enum { LEAST_SIDE = 256, PAPER = 255, MOST_LETTERS = 160 };

typedef struct {
    Image image;
    int64_t scale; // of the lettering
} Sheet;

static void fill(const Sheet *sheet, int64_t top, int64_t left, int64_t height, int64_t width, const uint8_t *colour) {
    for (int64_t y = top; y < smaller(top + height, sheet->image.height); y++)
        for (int64_t x = left; x < smaller(left + width, sheet->image.width); x++)
            memcpy(sheet->image.rgb + (y * sheet->image.width + x) * 3, colour, 3);
}

// The font has only ASCII. A text that is too wide loses its start, since a path's end says more.
static char *fit_letters(char letters[MOST_LETTERS], const char *text, int64_t room) {
    char *start = letters + MOST_LETTERS - 1;
    *start = '\0';
    for (int64_t at = (int64_t)strlen(text) - 1; at >= 0 && start > letters; at--) {
        if ((text[at] & 0xc0) != 0x80)
            *--start = (char)(text[at] >= ' ' && text[at] <= '~' ? text[at] : '?');
        if (at > 0 && stb_easy_font_width(start) > room - 8)
            return memcpy(start, "...", 3);
    }
    return start;
}

// stb_easy_font turns a letter into rectangles. Returns where the text ends.
static int64_t put_text(const Sheet *sheet, int64_t top, int64_t left, int64_t room, const char *text) {
    static const uint8_t INK[3] = {34, 34, 34};
    char letters[MOST_LETTERS];
    int64_t scale = sheet->scale;
    for (const char *at = fit_letters(letters, text, room / scale); *at; at++) {
        struct {
            float x, y, z, colour;
        } corners[16][4];
        char letter[] = {*at, '\0'};
        int count = stb_easy_font_print(0, 0, letter, NULL, corners, sizeof corners);
        for (int i = 0; i < count; i++)
            fill(sheet, top + scale * (int64_t)corners[i][0].y, left + scale * (int64_t)corners[i][0].x,
                 scale * (int64_t)(corners[i][2].y - corners[i][0].y),
                 scale * (int64_t)(corners[i][2].x - corners[i][0].x), INK);
        left += scale * stb_easy_font_width(letter);
    }
    return left;
}

static void put_picture(const Sheet *sheet, int64_t top, int64_t left, const Image *picture, int64_t zoom) {
    for (int64_t y = 0; y < picture->height; y++)
        for (int64_t x = 0; x < picture->width; x++)
            fill(sheet, top + y * zoom, left + x * zoom, zoom, zoom, picture->rgb + (y * picture->width + x) * 3);
}

// Sixteen greys show as much of the difference as 256 would, and noise in them is far cheaper to store.
static void coarsen(const Image *difference) {
    const int step = 255 / 15;
    for (int64_t i = 0; i < difference->height * difference->width * 3; i++)
        difference->rgb[i] = (uint8_t)((difference->rgb[i] + step / 2) / step * step);
}

static void put_caption(const Sheet *sheet, int64_t top, int64_t left, const Views *worst, const cJSON *findings) {
    Phrase caption = phrase("Frame %.0f, the worst: %s. The whole clip: %s, SSIM %.4f.",
                            number_at(findings, "worst_frame"), decibels_at(findings, "worst_psnr").text,
                            decibels_at(findings, "psnr").text, number_at(findings, "ssim"));
    if (number_at(findings, "psnr") >= ENDLESS_DECIBELS)
        caption = phrase("Frame 0. Every frame is identical.");
    if (worst->shrink > 1)
        APPEND(caption.text, " Shown at 1/%d size.", (int)worst->shrink);
    put_text(sheet, top, left, sheet->image.width - 2 * left, caption.text);
}

Image draw_side_by_side(const Views *worst, const cJSON *findings, Error *error) {
    // A small frame is enlarged by repeating its pixels, which hides nothing.
    int64_t zoom = divide_up(LEAST_SIDE, larger(worst->of[A].height, worst->of[A].width));
    int64_t height = worst->of[A].height * zoom, width = worst->of[A].width * zoom;
    int64_t scale = 2 + width / LEAST_WIDTH_FOR_LARGER_LETTERS, margin = MARGIN * scale, line = LINE * scale;
    int64_t column = larger(width, LEAST_COLUMN * scale);
    Sheet sheet = {{NULL, 2 * (margin + line) + height, margin + VIEWS * (column + margin)}, scale};
    sheet.image.rgb = allocate(error, sheet.image.height * sheet.image.width * 3);
    if (!sheet.image.rgb)
        return sheet.image;
    memset(sheet.image.rgb, PAPER, (size_t)(sheet.image.height * sheet.image.width * 3));

    coarsen(&worst->of[DIFFERENCE]);
    Phrase gain = phrase("x %.7g", worst->gain);
    const char *const labels[VIEWS][2] = {
        {"A: ", string_at(findings, "a.name")}, {"B: ", string_at(findings, "b.name")}, {"Difference ", gain.text}};
    for (int view = 0; view < VIEWS; view++) {
        int64_t left = margin + view * (column + margin),
                next = put_text(&sheet, margin, left, column, labels[view][0]);
        put_text(&sheet, margin, next, left + column - next, labels[view][1]);
        put_picture(&sheet, margin + line, left, &worst->of[view], zoom);
    }
    put_caption(&sheet, 2 * margin + line + height, margin, worst, findings);
    return sheet.image;
}
