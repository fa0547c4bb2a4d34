// Tells what a file is from its first bytes, and hands it to a decoder or says why it cannot be used.
#include "media/image.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "media/raster.h"
#include "runtime/numbers.h"

static bool starts_with(const char *bytes, const char *signature) {
    return strncmp(bytes, signature, strlen(signature)) == 0;
}

static FILE *open_image(const char *path, Error *error) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISDIR(status.st_mode))
        refuse(error, "%s is a folder. Name one PNG or JPEG file", path);
    else if (exists && !S_ISREG(status.st_mode))
        refuse(error, "%s is a pipe or a device. Save the image to a file first", path);
    else if (exists && status.st_size == 0)
        refuse(error, "%s is empty. Copy or download it again", path);
    if (failed(error))
        return NULL;
    FILE *file = fopen(path, "rb");
    if (!file)
        blame_memory_first(error);
    if (!file)
        refuse(error, "cannot read the image %s: %s. Check the path", path, strerror(errno));
    return file;
}

static bool read_raster(Raster *raster, Error *error) {
    const char *path = raster->path;
    FILE *file = open_image(path, error);
    if (!file)
        return false;
    char head[32] = {0};
    errno = 0;
    if (fread(head, 1, sizeof head, file) == 0 || fseek(file, 0, SEEK_SET) != 0)
        fail(error, "cannot read the image %s: %s", path, strerror(errno));
    else if (starts_with(head, "\x89PNG"))
        raster_read_png(raster, file, error);
    else if (starts_with(head, "\xff\xd8"))
        raster_read_jpeg(raster, file, error);
    else if (starts_with(head, "version https://git-lfs"))
        refuse(error, "%s is a Git LFS pointer. Run `git lfs pull` to fetch the image", path);
    else
        refuse(error, "%s is neither PNG nor JPEG, whatever its name says. Convert it to one of those", path);
    fclose(file);
    return true;
}

// In bytes a pixel: the raster lives beside the RGB image, or beside a progressive JPEG's 16-bit coefficients. The
// round trip through x264 was measured to take 15 at 4000x3000, the image included.
ImageBytes image_bytes(const char *path, int crf, Error *error) {
    enum { RECOMPRESSING = 16 };
    Raster raster = {.path = path, .header_only = true};
    read_raster(&raster, error);
    int64_t pixels = raster.height * raster.width, channels = raster.model;
    return (ImageBytes){pixels * RGB, pixels * (crf ? RECOMPRESSING : channels + larger(RGB, 2 * channels))};
}

bool image_read(const char *path, Image *image, Error *error) {
    *image = (Image){0};
    Raster raster = {.path = path};
    if (!read_raster(&raster, error))
        return false;
    raster_to_image(&raster, image, error);
    blame_memory_first(error); // the libraries would do without the orientation or the colour profile, and say nothing
    return !failed(error);
}
