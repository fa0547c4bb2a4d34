// What the users of FFmpeg share. Include it only under HAVE_FFMPEG.
#pragma once

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

#include "media/clip.h"

// ---- Errors, encoders and pictures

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

// The log's level belongs to the host program. As a context's log_level_offset, this puts its lines past every level.
enum { FFMPEG_QUIET = 64 };
void ffmpeg_silence(AVFormatContext *container, AVClass *quiet_class); // which must outlive the container

// ---- cuda_frames.c turns planes in a GPU's memory into FFmpeg's frames

typedef struct {
    AVBufferRef *pool; // of frames on the GPU, for an encoder's hw_frames_ctx
    void *context;     // the CUDA context that they are in

    void *driver;
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*wait_for_stream)(void *stream);
} CudaFrames;

// Call it on the thread that uses the CUDA device, and close the result even if it fails.
bool cuda_frames_open(CudaFrames *frames, int64_t height, int64_t width, Error *error);
void cuda_frames_close(CudaFrames *frames);

// Copies the yuv op's result, which must be complete, into a new frame: AV_PIX_FMT_CUDA or AV_PIX_FMT_YUV420P on the
// host. The planes may be reused as soon as it returns. Any thread may call it. NULL with the error set.
AVFrame *cuda_frames_copy(const CudaFrames *frames, const uint8_t *planes, enum AVPixelFormat format, Error *error);

// ---- h264.c has the MP4's video encoder, h264_nvenc or libx264

typedef struct {
    AVCodecContext *encoder;
    CudaFrames gpu;      // open if the planes come from a GPU
    Error why_not_nvenc; // set if it was tried and would not open
} H264;

// Close it even if this fails.
bool h264_open(H264 *h264, const ClipFormat *format, Error *error);
void h264_close(H264 *h264);

// A copy of the planes as the encoder takes them, for av_frame_free(). NULL with the error set.
AVFrame *h264_picture(const H264 *h264, const uint8_t *planes, Error *error);
