// What the tests of src/media share.
#pragma once

#include "harness.h"
#include "media/clip.h"
#include "media/image.h"

// For .unless:
#define MISSING_FFMPEG (HAVE_FFMPEG ? NULL : "a build with FFmpeg")

// The entries of a folder, hidden ones included: a temporary file that was left behind shows up here.
int count_entries(const char *folder);

Image read_image(const char *path); // its pixels live until the test ends

void assert_file_holds(const char *path, const char *expected);

// Gives the writer `count` frames of noise, which no format can make small.
void add_noise_frames(ClipWriter *writer, const ClipFormat *format, int64_t count, Error *error);

// What a player gets from the file. Times are in seconds.
typedef struct {
    const char *video_codec, *audio_codec, *colour, *comment;
    const char *digest; // the SHA-256 of the planes, as a report has it for the frames
    int height, width, frames, sample_rate;
    int flashes, flash_colour[3]; // frames whose first pixel is bright, and the last such pixel
    double frame_rate, video_seconds, audio_seconds, last_frame_time, flash_time, click_time;
    float loudest[2];
} Playback;

Playback play(const char *path);
