// The MP4 writer: a track of pictures and a track of sound, fed in step so that the file is interleaved.
#include "media/writers.h"

#if HAVE_FFMPEG
#include <errno.h>
#include <libavutil/channel_layout.h>
#include <libavutil/opt.h>
#include <math.h>

#include "media/ffmpeg.h"
#include "runtime/numbers.h"

enum { MAX_FRAME_RATE = 1000 };
static const double MIN_FRAME_RATE = 0.1;

// FFmpeg 5.1 replaced these fields, in frames and in encoders alike.
#if LIBAVUTIL_VERSION_INT >= AV_VERSION_INT(57, 28, 100)
#define SET_STEREO(object) av_channel_layout_default(&(object)->ch_layout, 2)
#else
#define SET_STEREO(object) ((object)->channel_layout = AV_CH_LAYOUT_STEREO, (object)->channels = 2)
#endif

typedef struct {
    AVCodecContext *encoder;
    AVStream *stream;
} Track;

struct Mp4 {
    AVFormatContext *container;
    AVClass quiet_class;
    H264 h264; // owns the video track's encoder
    Track video, audio;
    AVPacket *packet;
    float *samples; // [sample_count][left, right]
    int64_t sample_count, samples_sent;
    const OutputFile *file;
};

bool mp4_check(Error *error) {
    return ffmpeg_find_encoder("libx264", error) && ffmpeg_find_encoder("aac", error);
}

bool mp4_check_format(const ClipFormat *format, Error *error) {
    if (!(format->frame_rate >= MIN_FRAME_RATE && format->frame_rate <= MAX_FRAME_RATE))
        return refuse(error, "an MP4 cannot have a frame rate of %g. Give one from %g to %d", format->frame_rate,
                      MIN_FRAME_RATE, MAX_FRAME_RATE);
    if (format->height % 2 || format->width % 2 || format->height > X264_MAX_SIDE || format->width > X264_MAX_SIDE)
        return refuse(error, "an MP4 cannot be %lldx%lld. Give even sides of at most %d", (long long)format->width,
                      (long long)format->height, X264_MAX_SIDE);
    return true;
}

// FFmpeg's codes are errno's, negated, but for its own, which are far larger.
static bool wrote(const Mp4 *mp4, int result, Error *error) {
    if (result < 0 && result > -4096) {
        errno = AVUNERROR(result);
        return output_fail(mp4->file, error);
    }
    return result < 0 ? fail(error, "cannot write %s: %s", mp4->file->path, av_err2str(result)) : !failed(error);
}

// ---- Beginning

static AVCodecContext *open_aac(int rate, Error *error) {
    AVCodecContext *encoder = ffmpeg_new_encoder("aac", error);
    if (!encoder)
        return NULL;
    SET_STEREO(encoder);
    encoder->sample_fmt = AV_SAMPLE_FMT_FLTP;
    encoder->sample_rate = rate;
    encoder->time_base = (AVRational){1, rate};
    encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    int result = avcodec_open2(encoder, NULL, NULL);
    if (result == AVERROR(EINVAL))
        refuse(error,
               "an MP4 cannot hold this model's sound, since AAC has no rate of %d Hz. Use --wav and --frames-dir",
               rate);
    if (!ffmpeg_ok(result, "encode AAC", error))
        avcodec_free_context(&encoder);
    return encoder;
}

static bool try_route(ClipFormat format, VideoRoute route, Error *error) {
    format.route = route;
    H264 h264;
    bool opens = h264_open(&h264, &format, error);
    h264_close(&h264);
    return opens;
}

bool clip_check_nvenc(const ClipFormat *format, Error *error) {
    return try_route(*format, NVENC_ONLY, error);
}

bool clip_check_encoders(const ClipPaths *paths, const ClipFormat *format, int sample_rate, Error *error) {
    if (!paths->mp4)
        return true;
    AVCodecContext *aac = open_aac(sample_rate, error);
    avcodec_free_context(&aac);
    return !failed(error) && (format->route == NVENC_ONLY || try_route(*format, X264_FROM_HOST, error));
}

// The model's sound is a little longer or shorter than its video. It is cut, or padded with silence, to match.
static bool keep_sound(Mp4 *mp4, const Sound *sound, double seconds, Error *error) {
    mp4->sample_count = llround(seconds * sound->rate);
    mp4->samples = allocate(error, 2 * mp4->sample_count * (int64_t)sizeof(float));
    for (int64_t i = 0; mp4->samples && i < 2 * smaller(sound->count, mp4->sample_count); i++)
        mp4->samples[i] = fminf(fmaxf(sound->samples[i], -1), 1);
    return mp4->samples != NULL;
}

static bool open_track(Mp4 *mp4, Track *track, AVCodecContext *encoder, Error *error) {
    track->encoder = encoder;
    if (!encoder)
        return false;
    track->stream = avformat_new_stream(mp4->container, NULL);
    if (!ffmpeg_allocated(track->stream, error))
        return false;
    track->stream->time_base = encoder->time_base;
    return wrote(mp4, avcodec_parameters_from_context(track->stream->codecpar, encoder), error);
}

static bool open_tracks(Mp4 *mp4, const ClipFormat *format, const Sound *sound, Error *error) {
    return h264_open(&mp4->h264, format, error) && open_track(mp4, &mp4->video, mp4->h264.encoder, error) &&
           keep_sound(mp4, sound, (double)format->frames / av_q2d(mp4->video.encoder->framerate), error) &&
           open_track(mp4, &mp4->audio, open_aac(sound->rate, error), error);
}

static bool write_header(Mp4 *mp4, const char *prompt, Error *error) {
    AVFormatContext *container = mp4->container;
    ffmpeg_silence(container, &mp4->quiet_class); // or it logs a line for every file
    // faststart moves the index to the front, so that a browser can play the clip while it downloads.
    return wrote(mp4, av_opt_set(container->priv_data, "movflags", "+faststart", 0), error) &&
           wrote(mp4, av_dict_set(&container->metadata, "comment", prompt, 0), error) &&
           wrote(mp4, avio_open(&container->pb, container->url, AVIO_FLAG_WRITE), error) &&
           wrote(mp4, avformat_write_header(container, NULL), error);
}

Mp4 *mp4_begin(const OutputFile *file, const ClipFormat *format, const Sound *sound, Error *error) {
    Mp4 *mp4 = allocate(error, sizeof *mp4);
    if (!mp4)
        return NULL;
    mp4->file = file;
    mp4->packet = av_packet_alloc();
    // The temporary's path starts with a slash, so FFmpeg cannot take any of it for a protocol's name.
    if (ffmpeg_allocated(mp4->packet, error) &&
        wrote(mp4, avformat_alloc_output_context2(&mp4->container, NULL, "mp4", file->temporary), error) &&
        open_tracks(mp4, format, sound, error))
        write_header(mp4, format->prompt, error);
    return mp4;
}

ClipEncoder mp4_encoder(const Mp4 *mp4) {
    const Error *why_not = &mp4->h264.why_not_nvenc;
    return (ClipEncoder){mp4->video.encoder->codec->name, failed(why_not) ? why_not->message : NULL};
}

// ---- Encoding

// Gives the encoder a frame, or NULL for the end, and writes the packets that it has ready. AAC's first packet only
// primes the decoder: it comes with a negative time, from which the muxer writes an edit list that hides it.
static void encode(Mp4 *mp4, const Track *track, const AVFrame *frame, Error *error) {
    if (failed(error) || !ffmpeg_ok(avcodec_send_frame(track->encoder, frame), "encode the clip", error))
        return;
    AVPacket *packet = mp4->packet;
    while (!failed(error)) {
        int result = avcodec_receive_packet(track->encoder, packet);
        if (result == AVERROR(EAGAIN) || result == AVERROR_EOF || !ffmpeg_ok(result, "encode the clip", error))
            return;
        if (track == &mp4->video)
            packet->duration = 1; // or the last frame lasts no time, and players drop it
        packet->stream_index = track->stream->index;
        av_packet_rescale_ts(packet, track->encoder->time_base, track->stream->time_base);
        wrote(mp4, av_interleaved_write_frame(mp4->container, packet), error);
    }
}

// AAC takes the sound in blocks of one length, with the channels apart.
static void encode_sound_block(Mp4 *mp4, Error *error) {
    const AVCodecContext *encoder = mp4->audio.encoder;
    AVFrame *block = av_frame_alloc();
    if (ffmpeg_allocated(block, error)) {
        SET_STEREO(block);
        block->format = encoder->sample_fmt;
        block->nb_samples = (int)smaller(encoder->frame_size, mp4->sample_count - mp4->samples_sent);
        block->pts = mp4->samples_sent;
        ffmpeg_ok(av_frame_get_buffer(block, 0), "make room for the sound", error);
    }
    if (block && !failed(error)) {
        for (int i = 0; i < block->nb_samples; i++, mp4->samples_sent++)
            for (int channel = 0; channel < 2; channel++)
                ((float *)block->data[channel])[i] = mp4->samples[2 * mp4->samples_sent + channel];
        encode(mp4, &mp4->audio, block, error);
    }
    av_frame_free(&block);
}

static void encode_sound_until(Mp4 *mp4, int64_t sample, Error *error) {
    while (mp4->samples_sent < smaller(sample, mp4->sample_count) && !failed(error))
        encode_sound_block(mp4, error);
}

void mp4_add_frame(Mp4 *mp4, int64_t index, const uint8_t *planes, Error *error) {
    const AVCodecContext *encoder = mp4->video.encoder;
    AVFrame *picture = h264_picture(&mp4->h264, planes, error);
    if (!picture)
        return;
    picture->pts = index;
    encode(mp4, &mp4->video, picture, error);
    av_frame_free(&picture);
    encode_sound_until(mp4, av_rescale_q(index, encoder->time_base, mp4->audio.encoder->time_base), error);
}

static void finish(Mp4 *mp4, Error *error) {
    encode_sound_until(mp4, mp4->sample_count, error);
    encode(mp4, &mp4->video, NULL, error);
    encode(mp4, &mp4->audio, NULL, error);
    if (!failed(error))
        wrote(mp4, av_write_trailer(mp4->container), error);
}

void mp4_end(Mp4 *mp4, Error *error) {
    if (!mp4)
        return;
    if (!failed(error))
        finish(mp4, error);
    if (mp4->container)
        wrote(mp4, avio_closep(&mp4->container->pb), error);
    output_sync(mp4->file, error);
    avformat_free_context(mp4->container);
    h264_close(&mp4->h264);
    avcodec_free_context(&mp4->audio.encoder);
    av_packet_free(&mp4->packet);
    free(mp4->samples);
    free(mp4);
}
#else
// Without FFmpeg the checks refuse, so no MP4 is ever begun.
bool mp4_check(Error *error) {
    return refuse(error, "this build has no FFmpeg, which writes MP4. Ask for PNG frames and a WAV instead, or install "
                         "FFmpeg's development packages and build again");
}

bool mp4_check_format(const ClipFormat *format, Error *error) {
    return mp4_check(error);
}

bool clip_check_nvenc(const ClipFormat *format, Error *error) {
    return mp4_check(error);
}

bool clip_check_encoders(const ClipPaths *paths, const ClipFormat *format, int sample_rate, Error *error) {
    return !paths->mp4 || mp4_check(error);
}

Mp4 *mp4_begin(const OutputFile *file, const ClipFormat *format, const Sound *sound, Error *error) {
    mp4_check(error);
    return NULL;
}

void mp4_add_frame(Mp4 *mp4, int64_t index, const uint8_t *planes, Error *error) {
}

ClipEncoder mp4_encoder(const Mp4 *mp4) {
    return (ClipEncoder){0};
}

void mp4_end(Mp4 *mp4, Error *error) {
}
#endif
