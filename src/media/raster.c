// From a decoded file to an upright sRGB image: the ICC profile goes through Little CMS, and EXIF through libexif.
#include "media/raster.h"

#include <lcms2.h>
#include <libexif/exif-data.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/numbers.h"

bool raster_allocate(Raster *raster, int64_t height, int64_t width, ColourModel model, Error *error) {
    if (height * width > MAX_MEGAPIXELS * 1000000LL)
        return refuse(error, "%s is %lldx%lld, which is over the limit of %d megapixels. Scale it down", raster->path,
                      (long long)width, (long long)height, MAX_MEGAPIXELS);
    raster->height = height;
    raster->width = width;
    raster->model = model;
    raster->pixels = raster->header_only ? NULL : allocate(error, height * width * model);
    return raster->pixels != NULL;
}

void raster_refuse_damage(const Raster *raster, bool ended_early, const char *reason, Error *error) {
    blame_memory_first(error);
    if (ended_early)
        refuse(error, "%s is truncated. Copy or download it again", raster->path);
    else
        refuse(error, "%s cannot be decoded (%s). Save it again as an ordinary PNG or JPEG", raster->path, reason);
}

void raster_take_orientation(Raster *raster, const uint8_t *tiff, int64_t bytes) {
    enum { SIGNATURE_BYTES = 6 };
    uint8_t block[UINT16_MAX] = "Exif\0"; // libexif wants the signature, and reads no more than a JPEG segment holds
    bytes = smaller(bytes, (int64_t)sizeof block - SIGNATURE_BYTES);
    memcpy(block + SIGNATURE_BYTES, tiff, (size_t)bytes);
    ExifData *exif = exif_data_new_from_data(block, (unsigned)(SIGNATURE_BYTES + bytes));
    if (!exif)
        return;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
        raster->orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
    exif_data_unref(exif);
}

// NULL if there is no profile or it does not suit the pixels. The official loader then goes on without it too.
static cmsHTRANSFORM transform_to_srgb(const Raster *raster) {
    cmsHPROFILE own = raster->profile ? cmsOpenProfileFromMem(raster->profile, raster->profile_bytes) : NULL;
    if (!own)
        return NULL;
    static const cmsUInt32Number layouts[] = {
        [GREY] = TYPE_GRAY_8, [RGB] = TYPE_RGB_8, [INVERTED_CMYK] = TYPE_CMYK_8_REV};
    cmsHPROFILE srgb = cmsCreate_sRGBProfile();
    cmsHTRANSFORM transform = cmsCreateTransform(own, layouts[raster->model], srgb, TYPE_RGB_8, INTENT_PERCEPTUAL, 0);
    cmsCloseProfile(srgb);
    cmsCloseProfile(own);
    return transform;
}

static void convert_without_profile(ColourModel model, const uint8_t *stored, uint8_t *rgb, int64_t pixels) {
    for (int64_t x = 0; x < pixels; x++, stored += model) {
        int light = model == INVERTED_CMYK ? stored[3] : 255; // what the black ink lets through
        for (int channel = 0; channel < 3; channel++)
            *rgb++ = (uint8_t)((stored[model == GREY ? 0 : channel] * light + 127) / 255);
    }
}

// How a stored pixel's place becomes its upright one: first the transposition, then the mirrors.
typedef struct {
    bool transpose, mirror_x, mirror_y;
} Turn;

static Turn turn_for(int orientation) {
    static const Turn turns[] = {
        [2] = {.mirror_x = true},
        [3] = {.mirror_x = true, .mirror_y = true},
        [4] = {.mirror_y = true},
        [5] = {.transpose = true},
        [6] = {.transpose = true, .mirror_x = true},
        [7] = {.transpose = true, .mirror_x = true, .mirror_y = true},
        [8] = {.transpose = true, .mirror_y = true},
    };
    return turns[orientation < COUNT(turns) ? orientation : 1];
}

static void place_row(const Image *image, Turn turn, int64_t row, const uint8_t *rgb, int64_t columns) {
    for (int64_t column = 0; column < columns; column++) {
        int64_t x = turn.transpose ? row : column, y = turn.transpose ? column : row;
        x = turn.mirror_x ? image->width - 1 - x : x;
        y = turn.mirror_y ? image->height - 1 - y : y;
        memcpy(image->rgb + (y * image->width + x) * 3, rgb + column * 3, 3);
    }
}

static void convert(const Raster *raster, Image *image, uint8_t *rgb_row, Error *error) {
    image->rgb = allocate(error, raster->height * raster->width * 3);
    if (!image->rgb)
        return;
    Turn turn = turn_for(raster->orientation);
    image->height = turn.transpose ? raster->width : raster->height;
    image->width = turn.transpose ? raster->height : raster->width;
    cmsHTRANSFORM transform = transform_to_srgb(raster);
    for (int64_t row = 0; row < raster->height; row++) {
        const uint8_t *stored = raster->pixels + row * raster->width * raster->model;
        if (transform)
            cmsDoTransform(transform, stored, rgb_row, (cmsUInt32Number)raster->width);
        else
            convert_without_profile(raster->model, stored, rgb_row, raster->width);
        place_row(image, turn, row, rgb_row, raster->width);
    }
    if (transform)
        cmsDeleteTransform(transform);
}

void raster_to_image(Raster *raster, Image *image, Error *error) {
    uint8_t *rgb_row = failed(error) ? NULL : allocate(error, raster->width * 3);
    if (rgb_row)
        convert(raster, image, rgb_row, error);
    free(rgb_row);
    free(raster->pixels);
    free(raster->profile);
    *raster = (Raster){0};
}
