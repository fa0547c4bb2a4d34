// One frame through libx264 and back. The colour conversions are swscale's defaults (BT.601, limited range), since
// those are what the official code gets from PyAV.
#include "media/image.h"

#if HAVE_FFMPEG
#include <libavutil/imgutils.h>
#include <libswscale/swscale.h>

#include "media/ffmpeg.h"

// Each step takes what the one before it made, frees it, and passes a failure on as NULL.

static AVFrame *convert(AVFrame *from, enum AVPixelFormat format, Error *error) {
    if (!from)
        return NULL;
    struct SwsContext *scaler = sws_getContext(from->width, from->height, from->format, from->width, from->height,
                                               format, SWS_BILINEAR, NULL, NULL, NULL);
    AVFrame *to = ffmpeg_allocated(scaler, error) ? ffmpeg_new_picture(format, from->height, from->width, error) : NULL;
    if (to)
        sws_scale(scaler, (const uint8_t *const *)from->data, from->linesize, 0, from->height, to->data, to->linesize);
    sws_freeContext(scaler);
    av_frame_free(&from);
    return to;
}

static bool pass_through_encoder(AVCodecContext *encoder, AVFrame *picture, AVPacket *packet, Error *error) {
    const char *doing = "compress the image";
    encoder->thread_count = 1; // PyAV cuts the picture into a slice a core, so its result varies with the machine
    picture->pts = 0;
    return ffmpeg_ok(avcodec_open2(encoder, NULL, NULL), doing, error) &&
           ffmpeg_ok(avcodec_send_frame(encoder, picture), doing, error) &&
           ffmpeg_ok(avcodec_send_frame(encoder, NULL), doing, error) &&
           ffmpeg_ok(avcodec_receive_packet(encoder, packet), doing, error);
}

static AVPacket *encode(AVFrame *picture, int crf, Error *error) {
    if (!picture)
        return NULL;
    AVCodecContext *encoder = ffmpeg_new_x264(picture->height, picture->width, (AVRational){1, 1}, crf, error);
    AVPacket *packet = av_packet_alloc();
    if (!encoder || !ffmpeg_allocated(packet, error) || !pass_through_encoder(encoder, picture, packet, error))
        av_packet_free(&packet);
    avcodec_free_context(&encoder);
    av_frame_free(&picture);
    return packet;
}

static AVFrame *decode(AVPacket *packet, Error *error) {
    if (!packet)
        return NULL;
    const char *doing = "decode H.264";
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));
    if (decoder)
        decoder->log_level_offset = FFMPEG_QUIET;
    AVFrame *picture = av_frame_alloc();
    bool decoded = ffmpeg_allocated(decoder, error) && ffmpeg_allocated(picture, error) &&
                   ffmpeg_ok(avcodec_open2(decoder, NULL, NULL), doing, error) &&
                   ffmpeg_ok(avcodec_send_packet(decoder, packet), doing, error) &&
                   ffmpeg_ok(avcodec_send_packet(decoder, NULL), doing, error) &&
                   ffmpeg_ok(avcodec_receive_frame(decoder, picture), doing, error);
    if (!decoded)
        av_frame_free(&picture);
    avcodec_free_context(&decoder);
    av_packet_free(&packet);
    return picture;
}

static bool round_trip(Image *image, int crf, Error *error) {
    int64_t height = image->height / 2 * 2, width = image->width / 2 * 2;
    if (height > X264_MAX_SIDE || width > X264_MAX_SIDE)
        return refuse(error,
                      "the image is %lldx%lld, and H.264 takes %d pixels a side. Scale it down, or give it CRF 0",
                      (long long)image->width, (long long)image->height, X264_MAX_SIDE);
    if (!ffmpeg_find_encoder("libx264", error))
        return false;

    // swscale's SIMD runs past the end of a row, so it works on FFmpeg's padded copies.
    AVFrame *rgb = ffmpeg_new_picture(AV_PIX_FMT_RGB24, height, width, error);
    if (!rgb)
        return false;
    int row_bytes = (int)width * 3;
    av_image_copy_plane(rgb->data[0], rgb->linesize[0], image->rgb, (int)image->width * 3, row_bytes, (int)height);
    AVPacket *compressed = encode(convert(rgb, AV_PIX_FMT_YUV420P, error), crf, error);
    rgb = convert(decode(compressed, error), AV_PIX_FMT_RGB24, error);
    if (!rgb)
        return false;
    av_image_copy_plane(image->rgb, row_bytes, rgb->data[0], rgb->linesize[0], row_bytes, (int)height);
    av_frame_free(&rgb);
    image->height = height;
    image->width = width;
    return true;
}
#else
static bool round_trip(Image *image, int crf, Error *error) {
    return refuse(error, "this build has no FFmpeg, which re-compresses images. Give the image CRF 0 (--image PATH "
                         "FRAME STRENGTH 0), or install FFmpeg's development packages and build again");
}
#endif

bool image_recompress(Image *image, int crf, Error *error) {
    enum { MAX_CRF = 51 };
    if (crf < 0 || crf > MAX_CRF)
        return refuse(error, "an image's CRF is %d. Give one from 0 (untouched) to %d (coarsest)", crf, MAX_CRF);
    if (crf == 0 || image->height < 2 || image->width < 2)
        return true;
    return round_trip(image, crf, error);
}
