// An image as its file holds it: in its own colours, and perhaps on its side. The decoders fill one in, and
// raster_to_image() makes it sRGB and upright.
#pragma once

#include <stdio.h>

#include "media/image.h"

// The largest phone sensors make 200 million. FFmpeg's frames end at about 265 million.
enum { MAX_MEGAPIXELS = 250 };

// Each value is also the number of channels. JPEG stores inks inverted: 255 is none.
typedef enum { GREY = 1, RGB = 3, INVERTED_CMYK = 4 } ColourModel;

typedef struct {
    const char *path; // for messages
    bool header_only; // then the decoder stops once it knows the size and the colour model
    uint8_t *pixels;  // [height][width][model]
    int64_t height, width;
    ColourModel model;
    uint8_t *profile; // ICC, or NULL
    unsigned profile_bytes;
    int orientation; // EXIF's 1 to 8; any other value means upright
} Raster;

void raster_read_png(Raster *raster, FILE *file, Error *error);
void raster_read_jpeg(Raster *raster, FILE *file, Error *error);

// For the decoders. raster_allocate() refuses more than MAX_MEGAPIXELS, and is false if there is nothing to fill.
// `tiff` is EXIF data without its signature.
bool raster_allocate(Raster *raster, int64_t height, int64_t width, ColourModel model, Error *error);
void raster_take_orientation(Raster *raster, const uint8_t *tiff, int64_t bytes);
void raster_refuse_damage(const Raster *raster, bool ended_early, const char *reason, Error *error);

// Frees the raster whether or not `error` is set.
void raster_to_image(Raster *raster, Image *image, Error *error);
