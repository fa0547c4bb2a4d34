// A finished run, whichever way it was saved: frames that are read one at a time, and its sound.
#pragma once

#include "runtime/error.h"
#include "runtime/tensor.h"

enum { A, B, RUNS };            // the two that are compared
enum { MAX_SAMPLES = 1 << 25 }; // of sound that are read: 11 minutes at 48 kHz

static const char *const KEYS[RUNS] = {"a", "b"}, *const LETTERS[RUNS] = {"A", "B"};

typedef struct {
    float *samples; // [count][left, right], for free()
    int64_t count;
    int rate;
    bool rate_is_guessed;
    const char *why_absent; // if there are no samples
} Soundtrack;

typedef struct ClipReader ClipReader;
struct ClipReader {
    const char *name;   // as the user knows it
    const char *form;   // "dump", "mp4" or "frames"
    const char *caveat; // what that form adds to the figures, or NULL
    char *prompt;       // for free(), or NULL
    Grid size;
    double frame_rate; // 0 if it does not say
    Soundtrack sound;

    // Writes [height][width][3]. Any frame may be asked for, but going back is slow in an MP4.
    void (*read)(ClipReader *clip, int64_t index, float *rgb, Error *error);
    void (*close)(void *source);
    void *source;
};

// Tells the form from the contents. `wav`, which may be NULL, replaces its sound. Close it even if this fails.
bool clip_reader_open(ClipReader *clip, const char *path, const char *wav, Error *error);
void clip_reader_close(ClipReader *clip);

// Room for one frame, for free(), and a frame read into it: clamped to [0, 1] as on a screen, or refused for a NaN.
float *new_frame(Grid size, Error *error);
bool read_frame(ClipReader *clip, int64_t index, float *rgb, Error *error);

// Whether the path leads to the same file as one of a folder's numbered pictures. False if that is not a folder.
bool is_picture_of(const char *folder, const char *path, Error *error);

void open_mp4(ClipReader *clip, Error *error); // for reader.c. It finds the path in `name`
