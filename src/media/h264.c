// Sets the two encoders up alike, and falls back from the GPU's to the CPU's.
#include "ltx2.h"

#if HAVE_FFMPEG
#include "media/ffmpeg.h"

#include <errno.h>
#include <libavcodec/bsf.h>
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <math.h>

enum {
    QUALITY = 19,     // x264's CRF and NVENC's CQ
    X264_THREADS = 8, // x264's output depends on its thread count, so the machine does not get to choose it
};

// People write 29.97, 23.976 or 23.98 for the NTSC rates, which are a whole number times 1000/1001.
static AVRational exact_frame_rate(double rate) {
    double whole = round(rate);
    if (rate < whole && whole >= 12 && fabs(rate - whole / 1.001) < 0.005)
        return (AVRational){(int)whole * 1000, 1001};
    return av_d2q(rate, 100000);
}

// The yuv op takes the mean of each 2x2 block, so chroma lies at the block's centre, where H.264 assumes its left edge.
// FFmpeg 5's NVENC ignores `chroma_sample_location`. So for either encoder a filter writes the position into the
// sequence parameter set, of which a global header is the only copy.
static int tag_chroma_as_centred(AVCodecContext *encoder) {
    AVBSFContext *filter = NULL;
    int result = av_bsf_list_parse_str("h264_metadata=chroma_sample_loc_type=1", &filter);
    if (result >= 0)
        result = avcodec_parameters_from_context(filter->par_in, encoder);
    if (result >= 0)
        result = av_bsf_init(filter);
    if (result >= 0) {
        FFSWAP(uint8_t *, encoder->extradata, filter->par_out->extradata);
        FFSWAP(int, encoder->extradata_size, filter->par_out->extradata_size);
    }
    av_bsf_free(&filter);
    return result;
}

static int start_encoder(AVCodecContext *encoder) {
    // Untagged, players guess the matrix from the picture's size, and small clips come out in the wrong colours.
    encoder->colorspace = AVCOL_SPC_BT709;
    encoder->color_primaries = AVCOL_PRI_BT709;
    encoder->color_trc = AVCOL_TRC_BT709;
    encoder->color_range = AVCOL_RANGE_MPEG;
    encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    int result = avcodec_open2(encoder, NULL, NULL);
    return result < 0 ? result : tag_chroma_as_centred(encoder);
}

static AVCodecContext *open_x264(const ClipFormat *format, Error *error) {
    AVCodecContext *encoder = ffmpeg_new_x264(format->height, format->width, exact_frame_rate(format->frame_rate),
                                              format->lossless ? 0 : QUALITY, error);
    if (!encoder)
        return NULL;
    encoder->thread_count = X264_THREADS;
    encoder->thread_type = FF_THREAD_FRAME;
    errno = 0;
    int result = start_encoder(encoder);
    if (result < 0) // x264 has one code for everything
        blame_memory_first(error);
    if (!ffmpeg_ok(result, "encode H.264 at this size", error))
        avcodec_free_context(&encoder);
    return encoder;
}

// ---- NVENC

// Its result codes do not tell an old driver from a card without an encoder. Only its log does.
static _Thread_local char first_complaint[160];

__attribute__((format(printf, 3, 0))) static void keep_first_complaint(void *source, int level, const char *format,
                                                                       va_list arguments) {
    if (level % FFMPEG_QUIET > AV_LOG_WARNING || first_complaint[0])
        return;
    vsnprintf(first_complaint, sizeof first_complaint, format, arguments);
    first_complaint[strcspn(first_complaint, "\n")] = '\0';
}

void ltx2_take_ffmpeg_log(void) {
    av_log_set_callback(keep_first_complaint);
}

static void start_nvenc(AVCodecContext *encoder, Error *error) {
    first_complaint[0] = '\0';
    int result = start_encoder(encoder);
    if (result < 0)
        fail(error, "NVENC would not open: %s", first_complaint[0] ? first_complaint : av_err2str(result));
}

static void set_nvenc_options(AVCodecContext *encoder, bool lossless, Error *error) {
    const char *options = lossless ? "preset=p4 tune=lossless" : "preset=p4 tune=hq profile=high rc=vbr";
    ffmpeg_ok(av_set_options_string(encoder->priv_data, options, "=", " "), "set NVENC's options", error);
    ffmpeg_ok(av_opt_set_int(encoder->priv_data, "cq", lossless ? 0 : QUALITY, 0), "set NVENC's quality", error);
    encoder->bit_rate = 0; // in place of the default, 2 Mbit/s
}

static AVCodecContext *open_nvenc(const ClipFormat *format, AVBufferRef *pool, Error *error) {
    AVCodecContext *encoder = ffmpeg_new_encoder("h264_nvenc", error);
    if (!encoder)
        return NULL;
    encoder->height = (int)format->height;
    encoder->width = (int)format->width;
    encoder->pix_fmt = AV_PIX_FMT_CUDA;
    encoder->hw_frames_ctx = av_buffer_ref(pool);
    encoder->framerate = exact_frame_rate(format->frame_rate);
    encoder->time_base = av_inv_q(encoder->framerate);
    set_nvenc_options(encoder, format->lossless, error);
    if (ffmpeg_allocated(encoder->hw_frames_ctx, error))
        start_nvenc(encoder, error);
    if (failed(error))
        avcodec_free_context(&encoder);
    return encoder;
}

// ---- Either

bool h264_open(H264 *h264, const ClipFormat *format, Error *error) {
    *h264 = (H264){0};
    if (format->route != X264_FROM_HOST && cuda_frames_open(&h264->gpu, format->height, format->width, error))
        h264->encoder = open_nvenc(format, h264->gpu.pool, format->route == NVENC_ONLY ? error : &h264->why_not_nvenc);
    if (!h264->encoder && !failed(error))
        h264->encoder = open_x264(format, error);
    return h264->encoder != NULL;
}

void h264_close(H264 *h264) {
    avcodec_free_context(&h264->encoder);
    cuda_frames_close(&h264->gpu);
}

AVFrame *h264_picture(const H264 *h264, const uint8_t *planes, Error *error) {
    const AVCodecContext *encoder = h264->encoder;
    if (h264->gpu.pool)
        return cuda_frames_copy(&h264->gpu, planes, encoder->pix_fmt, error);
    AVFrame *picture = ffmpeg_new_picture(encoder->pix_fmt, encoder->height, encoder->width, error);
    for (int plane = 0; picture && plane < 3; plane++) {
        int height = plane ? encoder->height / 2 : encoder->height, width = plane ? encoder->width / 2 : encoder->width;
        av_image_copy_plane(picture->data[plane], picture->linesize[plane], planes, width, width, height);
        planes += (int64_t)height * width;
    }
    return picture;
}
#else
void ltx2_take_ffmpeg_log(void) {
}
#endif
