// Tells what a file is from its first bytes, and hands it to a decoder or says why it cannot be used.
#include "media/image.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "media/raster.h"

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

bool image_read(const char *path, Image *image, Error *error) {
    *image = (Image){0};
    FILE *file = open_image(path, error);
    if (!file)
        return false;
    Raster raster = {.path = path};
    char head[32] = {0};
    errno = 0;
    if (fread(head, 1, sizeof head, file) == 0 || fseek(file, 0, SEEK_SET) != 0)
        fail(error, "cannot read the image %s: %s", path, strerror(errno));
    else if (starts_with(head, "\x89PNG"))
        raster_read_png(&raster, file, error);
    else if (starts_with(head, "\xff\xd8"))
        raster_read_jpeg(&raster, file, error);
    else if (starts_with(head, "version https://git-lfs"))
        refuse(error, "%s is a Git LFS pointer. Run `git lfs pull` to fetch the image", path);
    else
        refuse(error, "%s is neither PNG nor JPEG, whatever its name says. Convert it to one of those", path);
    fclose(file);
    raster_to_image(&raster, image, error);
    blame_memory_first(error); // the libraries would do without the orientation or the colour profile, and say nothing
    return !failed(error);
}
