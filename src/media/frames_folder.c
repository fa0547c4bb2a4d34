// Every frame waits under a temporary name until the clip is whole, so a folder never holds parts of two clips.
#include "media/frames_folder.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "media/png_write.h"

struct FramesFolder {
    char path[PATH_MAX];
    bool created;
    Image picture;
    int64_t frames;
    OutputFile files[];
};

typedef struct {
    char text[PATH_MAX + 32];
} FramePath;

static FramePath frame_path(const FramesFolder *folder, int64_t index) {
    FramePath path;
    snprintf(path.text, sizeof path.text, "%s/frame_%05lld.png", folder->path, (long long)index);
    return path;
}

FramesFolder *frames_folder_begin(const char *path, const ClipFormat *format, Error *error) {
    FramesFolder *folder = allocate(error, (int64_t)(sizeof *folder + (size_t)format->frames * sizeof(OutputFile)));
    if (!folder)
        return NULL;
    snprintf(folder->path, sizeof folder->path, "%s", path);
    folder->created = mkdir(path, 0777) == 0;
    if (!folder->created && errno != EEXIST)
        fail_to_write(error, path);
    folder->picture = (Image){allocate(error, format->height * format->width * 3), format->height, format->width};
    folder->frames = format->frames;
    return folder;
}

void frames_folder_add(FramesFolder *folder, int64_t index, const float *rgb, Error *error) {
    FramePath path = frame_path(folder, index);
    if (!output_begin(&folder->files[index], path.text, error))
        return;
    const Image *picture = &folder->picture;
    for (int64_t i = 0; i < picture->height * picture->width * 3; i++)
        picture->rgb[i] = colour_code(rgb[i]);
    write_png(&folder->files[index], picture, error);
}

// The tail of an earlier, longer clip would play on after this one. Only the unbroken run of numbers is removed.
static void remove_stale_frames(const FramesFolder *folder) {
    for (int64_t index = folder->frames;; index++) {
        FramePath path = frame_path(folder, index);
        if (unlink(path.text) != 0)
            return;
    }
}

void frames_folder_end(FramesFolder *folder, Error *error) {
    if (!folder)
        return;
    for (int64_t index = 0; index < folder->frames; index++)
        output_end(&folder->files[index], error);
    if (!failed(error))
        remove_stale_frames(folder);
    else if (folder->created)
        rmdir(folder->path);
    free(folder->picture.rgb);
    free(folder);
}

bool is_frame_in(const char *folder, const char *path) {
    char target[PATH_MAX];
    const char *name = basename(realpath(path, target) ? target : path);
    FramePath inside;
    snprintf(inside.text, sizeof inside.text, "%s/%s", folder, name);
    return fnmatch("frame_[0-9][0-9][0-9][0-9][0-9].png", name, 0) == 0 && output_paths_collide(inside.text, path);
}
