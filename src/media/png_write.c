// Writes a PNG with libpng.
#include "media/png_write.h"

#include <png.h>

static void escape(png_structp encoder, const char *reason) {
    png_longjmp(encoder, 1);
}

static void ignore_warning(png_structp encoder, const char *reason) {
}

static void encode(png_structp encoder, png_infop info, const Image *image, bool flat) {
    enum { QUICK = 3 }; // of zlib's nine levels
    png_set_IHDR(encoder, info, (png_uint_32)image->width, (png_uint_32)image->height, 8, PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    if (flat)
        png_set_filter(encoder, 0, PNG_FILTER_NONE); // predicting a pixel from its neighbours would double the noise
    else
        png_set_compression_level(encoder, QUICK);
    png_write_info(encoder, info);
    for (int64_t row = 0; row < image->height; row++)
        png_write_row(encoder, image->rgb + row * image->width * 3);
    png_write_end(encoder, info);
}

// It fails for want of memory, or for a write that the stream remembers.
static bool try_png(FILE *stream, const Image *image, bool flat) {
    png_structp encoder = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, escape, ignore_warning);
    png_infop info = png_create_info_struct(encoder);
    volatile bool written = false;
    if (info) {
        if (!setjmp(png_jmpbuf(encoder))) {
            png_init_io(encoder, stream);
            encode(encoder, info, image, flat);
            written = true;
        }
    }
    png_destroy_write_struct(&encoder, &info);
    return written;
}

bool print_png(FILE *stream, const Image *image) {
    return try_png(stream, image, false);
}

static void write_either(const OutputFile *file, const Image *image, bool flat, Error *error) {
    FILE *stream = output_open(file, error);
    if (stream && !try_png(stream, image, flat) && !ferror(stream))
        out_of_memory(error);
    output_close(file, stream, error);
}

void write_png(const OutputFile *file, const Image *image, Error *error) {
    write_either(file, image, false, error);
}

void write_flat_png(const OutputFile *file, const Image *image, Error *error) {
    write_either(file, image, true, error);
}
