// A file that appears whole or not at all. It is written under a temporary name beside its target and renamed at the
// end, so what was there before survives a failed or interrupted run.
#pragma once

#include <stdio.h>

#include "base/error.h"

typedef struct {
    char *path;      // the target
    char *temporary; // write here: always an ordinary file, by its absolute path
    bool is_stream;  // the target is a device, a pipe or standard output, and is sent a copy in place of the rename
} OutputFile;

// Refuses a path that could not be written, and leaves nothing behind. For use before the long work.
bool output_check(const char *path, Error *error);
// The same for a folder of files, which need not exist yet if its parent does.
bool output_check_folder(const char *path, Error *error);

// True if writing one path would replace what was written to the other.
bool output_paths_collide(const char *first, const char *second);

const char *temporary_folder(void); // TMPDIR, or the usual one

// Leaves `file` zeroed if it fails.
bool output_begin(OutputFile *file, const char *path, Error *error);

// The temporary as a stdio stream, or NULL with the error set. Closing reports any write that failed, and takes NULL.
FILE *output_open(const OutputFile *file, Error *error);
void output_close(const OutputFile *file, FILE *stream, Error *error);

// For a writer that opens the temporary itself: to report a call that set errno, and to end as `output_close` does.
bool output_fail(const OutputFile *file, Error *error);
void output_sync(const OutputFile *file, Error *error);

// Moves the file into place or, if `error` is set, removes it. Does nothing to a zeroed OutputFile.
void output_end(OutputFile *file, Error *error);

// Ends those of some files that are streams. A stream may still refuse its bytes, which a rename will not, so among
// files that are to appear together the streams go first.
void output_end_streams(OutputFile *files, int count, Error *error);
