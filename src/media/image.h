// Conditioning images: from a file as a user saved it to the pixels that the video encoder takes.
#pragma once

#include "runtime/error.h"

typedef struct {
    uint8_t *rgb; // [height][width][3], sRGB, upright; for free()
    int64_t height, width;
} Image;

// Reads a PNG or JPEG, whatever its name. Leaves `image` zeroed if it fails.
bool image_read(const char *path, Image *image, Error *error);

// The memory that reading an image and re-compressing it at this CRF will take, from the file's header alone.
typedef struct {
    int64_t kept, peak; // at the end, and at most
} ImageBytes;
ImageBytes image_bytes(const char *path, int crf, Error *error);

// Passes the image through H.264 at this CRF and back, because the model was trained on frames of compressed video.
// An odd last row or column is dropped. CRF 0 changes nothing, and an image one pixel high or wide is left as it is.
bool image_recompress(Image *image, int crf, Error *error);

// Scales the image to cover height x width and crops its centre. Writes [height][width][3] in [-1, 1].
void image_fit(const Image *image, int64_t height, int64_t width, float *pixels);
