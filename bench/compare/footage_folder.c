// A run as a folder of pictures: that of --frames-dir, or numbered PNGs or JPEGs from another program.
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "bench/compare/footage.h"
#include "media/image.h"
#include "media/output_file.h"

typedef struct {
    struct dirent **entries;
    int count;
} Listing;

static int is_our_frame(const struct dirent *entry) {
    return fnmatch("frame_[0-9][0-9][0-9][0-9][0-9].png", entry->d_name, FNM_CASEFOLD) == 0;
}

static int is_numbered_picture(const struct dirent *entry) {
    int flags = FNM_CASEFOLD | FNM_PERIOD; // not the hidden twin that macOS leaves beside each file
    return fnmatch("*[0-9].png", entry->d_name, flags) == 0 || fnmatch("*[0-9].jp*g", entry->d_name, flags) == 0;
}

bool is_picture_of(const char *folder, const char *path, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing) {
        blame_memory_first(error);
        return false;
    }
    bool found = false;
    for (const struct dirent *entry = readdir(listing); entry && !found; entry = readdir(listing)) {
        char picture[2 * PATH_MAX];
        snprintf(picture, sizeof picture, "%s/%s", folder, entry->d_name);
        found = is_numbered_picture(entry) && output_paths_collide(picture, path);
    }
    closedir(listing);
    return found;
}

// The digits before the extension.
static int64_t number_of(const struct dirent *entry) {
    const char *digits = strrchr(entry->d_name, '.');
    while (digits > entry->d_name && digits[-1] >= '0' && digits[-1] <= '9')
        digits--;
    return strtoll(digits, NULL, 10);
}

static int by_number(const struct dirent **a, const struct dirent **b) {
    return (number_of(*a) > number_of(*b)) - (number_of(*a) < number_of(*b));
}

static Image read_picture(const Footage *footage, int64_t index, Error *error) {
    const Listing *listing = footage->source;
    Image image = {0};
    char *path = formatted(error, "%s/%s", footage->name, listing->entries[index]->d_name);
    if (path && image_read(path, &image, error) && footage->size.frames > 0 &&
        (image.height != footage->size.height || image.width != footage->size.width))
        refuse(error, "%s is %" PRId64 "x%" PRId64 ", unlike the first frame there. Keep one clip in a folder", path,
               image.width, image.height);
    free(path);
    return image;
}

static void read_folder(Footage *footage, int64_t index, float *rgb, Error *error) {
    Image image = read_picture(footage, index, error);
    int64_t count = failed(error) ? 0 : image.height * image.width * 3;
    for (int64_t i = 0; i < count; i++)
        rgb[i] = (float)image.rgb[i] / 255;
    free(image.rgb);
}

static void close_folder(void *source) {
    Listing *listing = source;
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free((void *)listing->entries);
    free(listing);
}

static bool list_frames(Listing *listing, const char *path, Error *error) {
    listing->count = scandir(path, &listing->entries, is_our_frame, by_number);
    if (listing->count == 0) {
        free((void *)listing->entries);
        listing->entries = NULL;
        listing->count = scandir(path, &listing->entries, is_numbered_picture, by_number);
    }
    if (listing->count < 0)
        blame_memory_first(error);
    if (listing->count < 0)
        return refuse(error, "cannot read the folder %s: %s. Check the path", path, strerror(errno));
    if (listing->count == 0)
        return refuse(error, "the folder %s has no numbered PNG or JPEG files. Name the folder of --frames-dir", path);
    for (int i = 1; i < listing->count; i++)
        if (number_of(listing->entries[i]) - 1 != number_of(listing->entries[i - 1]))
            return refuse(error, "in %s, %s is followed by %s. Keep one whole clip in a folder", path,
                          listing->entries[i - 1]->d_name, listing->entries[i]->d_name);
    return true;
}

void open_frames_folder(Footage *footage, Error *error) {
    Listing *listing = footage->source = allocate(error, sizeof *listing);
    footage->form = "frames";
    footage->caveat = "is 8-bit pictures, whose rounding counts in the figures";
    footage->sound.why_absent = "it is a folder of frames. --wav-a and --wav-b name each run's sound";
    footage->read = read_folder;
    footage->close = close_folder;
    if (!listing || !list_frames(listing, footage->name, error))
        return;
    Image first = read_picture(footage, 0, error);
    footage->size = grid_of(listing->count, first.height, first.width);
    free(first.rgb);
}
