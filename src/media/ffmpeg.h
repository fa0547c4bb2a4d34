// What the users of FFmpeg share. Include it only under HAVE_FFMPEG.
#pragma once

#include <libavcodec/avcodec.h>

#include "runtime/error.h"

// Turns FFmpeg's result into the sticky error, as "cannot <doing>: <reason>". True while nothing has failed.
bool ffmpeg_ok(int result, const char *doing, Error *error);

// The same for a call that returns NULL when memory runs out.
bool ffmpeg_allocated(const void *pointer, Error *error);

// Each of these returns NULL with the error set.
const AVCodec *ffmpeg_find_encoder(const char *name, Error *error);
AVCodecContext *ffmpeg_new_encoder(const char *name, Error *error);
AVFrame *ffmpeg_new_picture(enum AVPixelFormat format, int64_t height, int64_t width, Error *error);

// libx264 as the official code sets it up: 8-bit 4:2:0 at the veryfast preset. The caller adds to it and opens it.
AVCodecContext *ffmpeg_new_x264(int64_t height, int64_t width, AVRational frame_rate, int crf, Error *error);

enum { X264_MAX_SIDE = 16384 };
