// Errors, encoders and pictures in FFmpeg's terms.
#include "runtime/error.h"

#if HAVE_FFMPEG
#include "media/ffmpeg.h"

#include <libavutil/opt.h>

bool ffmpeg_ok(int result, const char *doing, Error *error) {
    if (result == AVERROR(ENOMEM))
        return ffmpeg_allocated(NULL, error);
    if (result < 0)
        return fail(error, "cannot %s: %s", doing, av_err2str(result));
    return !failed(error);
}

bool ffmpeg_allocated(const void *pointer, Error *error) {
    if (!pointer)
        fail(error, "out of memory in FFmpeg. Close other programs or make a smaller clip");
    return pointer && !failed(error);
}

// A container has no log_level_offset, but its class may name a field to serve as one. `opaque` is the user's own.
void ffmpeg_silence(AVFormatContext *container, AVClass *quiet_class) {
    *quiet_class = *container->av_class;
    quiet_class->log_level_offset_offset = offsetof(AVFormatContext, opaque);
    memcpy((void *)&container->opaque, &(int){FFMPEG_QUIET}, sizeof(int));
    container->av_class = quiet_class;
}

const AVCodec *ffmpeg_find_encoder(const char *name, Error *error) {
    const AVCodec *codec = avcodec_find_encoder_by_name(name);
    if (!codec)
        refuse(error, "this system's FFmpeg has no %s encoder. Install one that has it, such as Debian's or Ubuntu's",
               name);
    return codec;
}

AVCodecContext *ffmpeg_new_encoder(const char *name, Error *error) {
    const AVCodec *codec = ffmpeg_find_encoder(name, error);
    if (failed(error))
        return NULL;
    AVCodecContext *encoder = avcodec_alloc_context3(codec);
    if (ffmpeg_allocated(encoder, error))
        encoder->log_level_offset = FFMPEG_QUIET;
    return encoder;
}

AVFrame *ffmpeg_new_picture(enum AVPixelFormat format, int64_t height, int64_t width, Error *error) {
    AVFrame *picture = av_frame_alloc();
    if (ffmpeg_allocated(picture, error)) {
        picture->format = format;
        picture->height = (int)height;
        picture->width = (int)width;
        ffmpeg_ok(av_frame_get_buffer(picture, 0), "make room for a frame", error);
    }
    if (failed(error))
        av_frame_free(&picture);
    return picture;
}

AVCodecContext *ffmpeg_new_x264(int64_t height, int64_t width, AVRational frame_rate, int crf, Error *error) {
    AVCodecContext *encoder = ffmpeg_new_encoder("libx264", error);
    if (!encoder)
        return NULL;
    encoder->height = (int)height;
    encoder->width = (int)width;
    encoder->pix_fmt = AV_PIX_FMT_YUV420P;
    encoder->framerate = frame_rate;
    encoder->time_base = av_inv_q(frame_rate);
    ffmpeg_ok(av_opt_set(encoder->priv_data, "preset", "veryfast", 0), "set x264's preset", error);
    ffmpeg_ok(av_opt_set_int(encoder->priv_data, "crf", crf, 0), "set x264's CRF", error);
    if (failed(error))
        avcodec_free_context(&encoder);
    return encoder;
}
#endif
