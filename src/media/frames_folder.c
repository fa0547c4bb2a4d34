// The frames wait in a temporary folder until the clip is whole, so their folder never holds parts of two clips.
// Other programs name their frames as we do, so a frame counts as ours only if the list has its name and its digest.
#include "media/writers.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "media/image.h"
#include "runtime/text.h"

struct FramesFolder {
    OutputFile draft; // the folder, and the temporary one inside it
    bool created;
    Image picture;
    int64_t frames;
};

typedef struct {
    char text[PATH_MAX + 32];
} Path;

enum { THE_LIST = -1 }; // in place of a frame's index

static Path path_of(const char *folder, int64_t index) {
    Path path;
    if (index == THE_LIST)
        snprintf(path.text, sizeof path.text, "%s/" FRAMES_LIST, folder);
    else
        snprintf(path.text, sizeof path.text, "%s/frame_%05lld.png", folder, (long long)index);
    return path;
}

// ---- Whose frame is it?

enum { DIGEST_BYTES = 32, LINE_BYTES = 2 * DIGEST_BYTES + sizeof "  frame_00000.png\n" - 1 };

typedef struct {
    char text[LINE_BYTES + 1];
} Line;

// Ours are never links, and a pipe must not hang us.
static int open_to_read(const char *folder, int64_t index) {
    return open(path_of(folder, index).text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

// What the list would say of a frame as it is now. False if it cannot be read.
static bool describe_frame(const char *folder, int64_t index, Line *line) {
    int file = open_to_read(folder, index);
    if (file < 0)
        return false;
    unsigned char buffer[1 << 16];
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    ssize_t count = digest && EVP_DigestInit_ex(digest, EVP_sha256(), NULL) ? 1 : -1;
    while (count > 0 && (count = read(file, buffer, sizeof buffer)) > 0)
        EVP_DigestUpdate(digest, buffer, (size_t)count);
    bool whole = count == 0 && EVP_DigestFinal_ex(digest, buffer, NULL);
    EVP_MD_CTX_free(digest);
    close(file);
    *line = (Line){""};
    for (int i = 0; whole && i < DIGEST_BYTES; i++)
        APPEND(line->text, "%02x", buffer[i]);
    APPEND(line->text, "  %s\n", basename(path_of("", index).text));
    return whole;
}

// The lines are of one length, and in the frames' order. False past the last, or without a list.
static bool read_line(const char *folder, int64_t index, Line *line) {
    int list = open_to_read(folder, THE_LIST);
    *line = (Line){""};
    bool found = list >= 0 && pread(list, line->text, LINE_BYTES, index * LINE_BYTES) == LINE_BYTES;
    if (list >= 0)
        close(list);
    return found;
}

static bool is_ours(const char *folder, int64_t index) {
    Line listed, found;
    return read_line(folder, index, &listed) && describe_frame(folder, index, &found) &&
           strcmp(listed.text, found.text) == 0;
}

// A frame just after our last is in the way too, since a player would take it for more of the clip.
static bool check_way_is_clear(const char *folder, int64_t frames, Error *error) {
    struct stat status;
    for (int64_t index = 0; index <= frames; index++)
        if (lstat(path_of(folder, index).text, &status) == 0 && !is_ours(folder, index))
            return refuse(error,
                          "%.1000s is in the way of the new frames, and may be yours: the folder's " FRAMES_LIST
                          " does not list it as one that ltx2 wrote (and the first release kept no list). Choose "
                          "another folder, or move or delete the "
                          "frame_*.png files in this one",
                          path_of(folder, index).text);
    return true;
}

bool frames_folder_check(const char *path, int64_t frames, Error *error) {
    struct stat status;
    if (!output_check_folder(path, error) || !check_way_is_clear(path, frames, error))
        return false;
    Path list = path_of(path, THE_LIST);
    return lstat(list.text, &status) != 0 || !S_ISREG(status.st_mode) || output_check(list.text, error);
}

bool is_frame_in(const char *folder, const char *path) {
    char target[PATH_MAX];
    const char *name = basename(realpath(path, target) ? target : path);
    Path inside;
    snprintf(inside.text, sizeof inside.text, "%s/%s", folder, name);
    return (fnmatch("frame_[0-9][0-9][0-9][0-9][0-9].png", name, 0) == 0 || strcmp(name, FRAMES_LIST) == 0) &&
           output_paths_collide(inside.text, path);
}

// ---- Writing

FramesFolder *frames_folder_begin(const char *path, const ClipFormat *format, Error *error) {
    FramesFolder *folder = failed(error) ? NULL : allocate(error, sizeof *folder);
    if (!folder)
        return NULL;
    folder->created = mkdir(path, 0777) == 0;
    if (!output_begin_folder(&folder->draft, path, error) && folder->created)
        rmdir(path);
    folder->picture = (Image){allocate(error, format->height * format->width * 3), format->height, format->width};
    folder->frames = format->frames;
    return folder;
}

void frames_folder_add(FramesFolder *folder, int64_t index, const float *rgb, Error *error) {
    const Image *picture = &folder->picture;
    for (int64_t i = 0; i < picture->height * picture->width * 3; i++)
        picture->rgb[i] = colour_code(rgb[i]);
    Path target = path_of(folder->draft.path, index), temporary = path_of(folder->draft.temporary, index);
    write_image(&(OutputFile){.path = target.text, .temporary = temporary.text}, picture, QUALITY_PNG, error);
}

void frames_folder_finish(FramesFolder *folder, Error *error) {
    if (!folder || failed(error))
        return;
    Path target = path_of(folder->draft.path, THE_LIST), temporary = path_of(folder->draft.temporary, THE_LIST);
    OutputFile file = {.path = target.text, .temporary = temporary.text};
    FILE *list = output_open(&file, error);
    Line line;
    for (int64_t index = 0; index < folder->frames && !failed(error); index++)
        if (describe_frame(folder->draft.temporary, index, &line))
            fputs(line.text, list);
        else
            output_fail(&file, error);
    output_close(&file, list, error);
}

// ---- Ending

// The old frames go, then the list changes, then the new frames come. So if the power fails at any point, every frame
// of ours is still on the list.
static void replace_frames(const FramesFolder *folder, Error *error) {
    const OutputFile *draft = &folder->draft;
    if (draft->obstacle)
        fail(error, "%s", draft->obstacle);
    check_way_is_clear(draft->path, folder->frames, error); // again, since hours may have passed
    Line line;
    for (int64_t index = 0; !failed(error) && read_line(draft->path, index, &line); index++)
        if (is_ours(draft->path, index) && unlink(path_of(draft->path, index).text) != 0)
            fail_to_write(error, path_of(draft->path, index).text);
    for (int64_t index = THE_LIST; index < folder->frames && !failed(error); index++)
        if (rename(path_of(draft->temporary, index).text, path_of(draft->path, index).text) != 0)
            fail_to_write(error, path_of(draft->path, index).text);
}

static void end_draft(const FramesFolder *folder, Error *error) {
    Error obstacle = {0};
    if (work_is_whole(error))
        replace_frames(folder, &obstacle);
    if (failed(&obstacle)) {
        output_keep(&folder->draft, obstacle.message, error);
        return;
    }
    for (int64_t index = THE_LIST; index < folder->frames && !work_is_whole(error); index++)
        unlink(path_of(folder->draft.temporary, index).text);
    rmdir(folder->draft.temporary);
    if (folder->created && !work_is_whole(error))
        rmdir(folder->draft.path);
}

void frames_folder_end(FramesFolder *folder, Error *error) {
    if (!folder)
        return;
    if (folder->draft.temporary)
        end_draft(folder, error);
    output_forget(&folder->draft);
    free(folder->picture.rgb);
    free(folder);
}
