// Writes PNG and JPEG with stb_image_write. This is our own copy of it, so its settings are not the host program's.
#include "media/image.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <zlib.h>

// stb's settings are variables, so threads take turns.
static pthread_mutex_t stb_lock = PTHREAD_MUTEX_INITIALIZER;

// stb forgets to free this if its next allocation fails, so we always free it ourselves.
static uint8_t *compressed;

// In place of stb's own compressor, which aborts when memory fails.
static uint8_t *compress_with_zlib(const uint8_t *rows, int bytes, int *compressed_bytes, int level) {
    uLongf length = compressBound((uLong)bytes);
    compressed = malloc(length);
    bool worked = compressed && compress2(compressed, &length, rows, (uLong)bytes, level) == Z_OK;
    *compressed_bytes = (int)length;
    return worked ? compressed : NULL;
}

#define STBIW_ZLIB_COMPRESS compress_with_zlib
#define STBIW_MALLOC malloc
#define STBIW_REALLOC realloc
#define STBIW_FREE(memory) ((void *)(memory) == compressed ? (void)0 : free(memory))
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

static void append(void *stream, void *bytes, int count) {
    fwrite(bytes, 1, (size_t)count, stream);
}

bool print_image(FILE *stream, const Image *image, int quality) {
    enum { QUICK = 3, THOROUGH = 6, NO_FILTER = 0, BEST_FILTER = -1 };
    int height = (int)image->height, width = (int)image->width;
    if (image->height * (image->width * 3 + 1) > INT_MAX / 2) // stb counts bytes in an int
        return false;
    if (quality < QUALITY_PNG)
        return stbi_write_jpg_to_func(append, stream, width, height, 3, image->rgb, quality);
    pthread_mutex_lock(&stb_lock);
    // A filter predicts a pixel from its neighbours, which would double a flat picture's noise.
    stbi_write_force_png_filter = quality == QUALITY_FLAT_PNG ? NO_FILTER : BEST_FILTER;
    stbi_write_png_compression_level = quality == QUALITY_FLAT_PNG ? THOROUGH : QUICK;
    bool printed = stbi_write_png_to_func(append, stream, width, height, 3, image->rgb, 0);
    free(compressed);
    compressed = NULL;
    pthread_mutex_unlock(&stb_lock);
    return printed;
}

void write_image(const OutputFile *file, const Image *image, int quality, Error *error) {
    FILE *stream = output_open(file, error);
    if (stream && !print_image(stream, image, quality))
        out_of_memory(error);
    output_close(file, stream, error);
}
