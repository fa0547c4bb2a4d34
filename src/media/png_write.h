// Pictures out, as 8-bit sRGB PNG.
#pragma once

#include <math.h>

#include "media/image.h"
#include "media/output_file.h"

// The nearest 8-bit code to a value in [0, 1]. A NaN becomes 0.
static inline uint8_t colour_code(float value) {
    return (uint8_t)lrintf(fminf(fmaxf(value, 0), 1) * 255);
}

void write_png(const OutputFile *file, const Image *image, Error *error);

// For a picture that is mostly flat colour with faint noise, which this makes about half the size.
void write_flat_png(const OutputFile *file, const Image *image, Error *error);

bool print_png(FILE *stream, const Image *image); // false if memory or the stream failed
