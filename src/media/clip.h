// Writes a clip as any of MP4, WAV, PNG frames and a contact sheet. Frames are taken one at a time and are not kept.
#pragma once

#include "runtime/error.h"

typedef struct {
    const char *mp4, *wav, *frames_folder, *contact_sheet; // NULL if not wanted
} ClipPaths;

// How planes become the MP4's pictures. On the last two routes they are in the memory of the CUDA device.
typedef enum { X264_FROM_HOST, NVENC_OR_X264, NVENC_ONLY } VideoRoute;

typedef struct {
    int64_t frames, height, width;
    double frame_rate;
    const char *prompt; // kept in the MP4's metadata
    VideoRoute route;
    bool lossless; // the MP4 decodes to exactly the planes
} ClipFormat;

typedef struct {
    const float *samples; // [count][left, right], in [-1, 1]
    int64_t count;
    int rate; // an MP4 needs one that AAC has, such as 24000 or 48000
} Sound;

static inline int64_t wav_bytes(int64_t samples) {
    return 44 + 4 * samples; // a header, and two channels of 16 bits
}

typedef struct ClipWriter ClipWriter;

// Refuses an output that cannot be written, is misnamed, or needs an FFmpeg or an encoder that this build lacks.
bool clip_check(const ClipPaths *paths, int64_t most_frames, Error *error);

// Refuses a size or frame rate that one of the outputs cannot hold.
bool clip_check_format(const ClipPaths *paths, const ClipFormat *format, Error *error);

// Opens NVENC for this format, and closes it again. If it cannot, the error says why.
bool clip_check_nvenc(const ClipFormat *format, Error *error);

// The same for the encoders that run on the host: libx264, unless NVENC is insisted on, and AAC.
bool clip_check_encoders(const ClipPaths *paths, const ClipFormat *format, int sample_rate, Error *error);

// The host's memory that writing takes, beyond the frames that it is given.
int64_t clip_writer_bytes(const ClipPaths *paths, const ClipFormat *format);

// The sound comes first so that the MP4 can interleave it. NULL with the error set.
ClipWriter *clip_begin(const ClipPaths *paths, const ClipFormat *format, const Sound *sound, Error *error);

// The next frame, both ways: `rgb` is [height][width][3] in [0, 1], and `planes` is what the yuv op makes of it.
// Only the PNG outputs read `rgb`, and only the MP4 reads `planes`; one that nothing reads may be NULL.
void clip_add_frame(ClipWriter *writer, const float *rgb, const uint8_t *planes, Error *error);

typedef struct {
    const char *name;          // of the video's, or NULL if no MP4 is written
    const char *why_not_nvenc; // NULL unless libx264 took over on the route NVENC_OR_X264
} ClipEncoder;
ClipEncoder clip_encoder(const ClipWriter *writer);

// Completes every file, but leaves it under its temporary name. Takes NULL.
void clip_finish(ClipWriter *writer, Error *error);

// Finishes, if that is still to do, and moves the files into place. If the work failed, it removes them. Takes NULL.
void clip_end(ClipWriter *writer, Error *error);
