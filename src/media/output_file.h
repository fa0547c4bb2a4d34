// A file that appears whole or not at all. It is written under a temporary name beside its target and renamed at the
// end, so what was there before survives a failed or interrupted run.
#pragma once

#include <stdio.h>

#include "runtime/error.h"

typedef struct {
    char *path;      // the target
    char *temporary; // write here: always an ordinary file, by its absolute path
    char *obstacle;  // why the target could not be written when the file was begun, or NULL
    int folder;      // a descriptor of the temporary's folder
    bool is_stream;  // the target is a device, a pipe or standard output, and is sent a copy in place of the rename
} OutputFile;

typedef enum {
    AS_MP4,
    AS_WAV,
    AS_PNG,
    AS_SVG,
    AS_HTML,
    AS_MARKDOWN,
    AS_JSON,
    AS_JSON_LINES,
    AS_SAFETENSORS,
    AS_FOLDER,
} OutputFormat;

// Other programs go by the extension, so this refuses one that promises another format.
// A name that promises nothing, such as "clip", "clip.tmp" or "/dev/stdout", suits every format.
bool output_check_name(const char *path, OutputFormat format, Error *error);

// Refuses a path that could not be written, and leaves nothing behind. For use before the long work.
bool output_check(const char *path, Error *error);
// The same, and also refuses a name that promises another format. NULL passes.
bool output_check_as(const char *path, OutputFormat format, Error *error);
// The same for a folder of files, which need not exist yet if its parent does.
bool output_check_folder(const char *path, Error *error);

typedef struct {
    const char *path; // NULL if it is not wanted
    int64_t bytes;
} OutputSize;

// Fails if these files would not all fit on their disks.
bool output_check_room(const OutputSize *outputs, int count, Error *error);

// True if writing one path would replace what was written to the other.
bool output_paths_collide(const char *first, const char *second);

const char *temporary_folder(void); // TMPDIR, or the usual one

// The path is one that passed its check. If it has gone bad since, the work is not given up: the file is written in
// TMPDIR, and is kept there at the end. Leaves `file` zeroed if it fails.
bool output_begin(OutputFile *file, const char *path, Error *error);
// The same for a folder. The temporary is a folder inside it, which the caller fills, empties and removes.
bool output_begin_folder(OutputFile *folder, const char *path, Error *error);

// The temporary as a stdio stream, or NULL with the error set. Closing reports any write that failed, and takes NULL.
FILE *output_open(const OutputFile *file, Error *error);
void output_close(const OutputFile *file, FILE *stream, Error *error);

// For a writer that opens the temporary itself: to report a call that set errno, and to end as `output_close` does.
bool output_fail(const OutputFile *file, Error *error);
void output_sync(const OutputFile *file, Error *error);

// One output that cannot take its name is no reason to remove the others.
static inline bool work_is_whole(const Error *error) {
    return !failed(error) || error->status == STATUS_MISPLACED;
}

// Moves the file into place or, if the work is not whole, removes it. If the target refuses it, it is kept as below.
// Does nothing to a zeroed OutputFile.
void output_end(OutputFile *file, Error *error);

// Keeps a finished temporary that could not be moved into place, and adds to `error` why, and where it is.
void output_keep(const OutputFile *file, const char *why, Error *error);
void output_forget(OutputFile *file); // frees it, and touches no file
