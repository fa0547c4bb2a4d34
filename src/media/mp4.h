// H.264 and AAC in an MP4, through FFmpeg's libraries. A build without them refuses in mp4_check().
#pragma once

#include "media/clip.h"
#include "media/output_file.h"

typedef struct Mp4 Mp4;

bool mp4_check(Error *error);
bool mp4_check_format(const ClipFormat *format, Error *error);

// Whatever this returns goes to mp4_end(), even if it set the error.
Mp4 *mp4_begin(const OutputFile *file, const ClipFormat *format, const Sound *sound, Error *error);
void mp4_add_frame(Mp4 *mp4, int64_t index, const uint8_t *planes, Error *error);
const char *mp4_encoder(const Mp4 *mp4);
const char *mp4_why_not_nvenc(const Mp4 *mp4);

// Drains the encoders and writes the index, unless `error` is set. Takes NULL.
void mp4_end(Mp4 *mp4, Error *error);
