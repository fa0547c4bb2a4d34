// Decodes a PNG with libpng. As in the official loader, alpha is dropped without blending and gamma is not applied;
// libpng's one-call reader would do both, so this uses the longer interface.
#include "media/raster.h"

#include <png.h>
#include <string.h>

typedef struct {
    Raster *raster;
    FILE *file;
    Error *error;
} Reading;

static void escape(png_structp decoder, const char *reason) {
    const Reading *reading = png_get_error_ptr(decoder);
    raster_refuse_damage(reading->raster, feof(reading->file), reason, reading->error);
    png_longjmp(decoder, 1);
}

static void ignore_warning(png_structp decoder, const char *reason) {
}

static void take_metadata(png_structp decoder, png_infop info, Raster *raster, Error *error) {
    png_bytep data;
    png_uint_32 bytes;
    if (png_get_eXIf_1(decoder, info, &bytes, &data))
        raster_take_orientation(raster, data, bytes);
    char *name;
    int compression;
    if (!png_get_iCCP(decoder, info, &name, &compression, &data, &bytes))
        return;
    raster->profile = allocate(error, bytes);
    raster->profile_bytes = bytes;
    if (raster->profile)
        memcpy(raster->profile, data, bytes);
}

static void decode(png_structp decoder, png_infop info, Raster *raster, Error *error) {
    png_read_info(decoder, info);
    ColourModel model = png_get_color_type(decoder, info) & PNG_COLOR_MASK_COLOR ? RGB : GREY;
    if (!raster_allocate(raster, png_get_image_height(decoder, info), png_get_image_width(decoder, info), model, error))
        return;
    png_set_expand(decoder); // palettes, and greys of under 8 bits
    png_set_strip_16(decoder);
    png_set_strip_alpha(decoder);
    int passes = png_set_interlace_handling(decoder);
    png_read_update_info(decoder, info);
    for (int pass = 0; pass < passes; pass++)
        for (int64_t row = 0; row < raster->height; row++)
            png_read_row(decoder, raster->pixels + row * raster->width * model, NULL);
    png_read_end(decoder, info); // EXIF may follow the pixels
    take_metadata(decoder, info, raster, error);
}

void raster_read_png(Raster *raster, FILE *file, Error *error) {
    Reading reading = {raster, file, error};
    png_structp decoder = png_create_read_struct(PNG_LIBPNG_VER_STRING, &reading, escape, ignore_warning);
    png_infop info = png_create_info_struct(decoder);
    if (!info) {
        out_of_memory(error);
    } else if (!setjmp(png_jmpbuf(decoder))) {
        png_init_io(decoder, file);
        decode(decoder, info, raster, error);
    }
    png_destroy_read_struct(&decoder, &info, NULL);
}
