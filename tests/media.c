// The helpers of media.h.
#include "media.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>

#include "pipelines/run.h"
#include "runtime/numbers.h"

int count_entries(const char *folder) {
    DIR *listing = opendir(folder);
    ck_assert_msg(listing, "cannot list %s", folder);
    int count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count - 2; // . and ..
}

void assert_file_holds(const char *path, const char *expected) {
    ck_assert_str_eq(read_text(path), expected);
}

void add_noise_frames(ClipWriter *writer, const ClipFormat *format, int64_t count, Error *error) {
    int64_t values = format->height * format->width * 3;
    float *rgb = allocate(error, values * (int64_t)sizeof *rgb);
    uint8_t *planes = allocate(error, values);
    Random random = {1};
    for (int64_t frame = 0; frame < count; frame++) {
        for (int64_t i = 0; i < values; i++) {
            planes[i] = (uint8_t)random_between(&random, 0, 255);
            rgb[i] = planes[i] / 255.0f;
        }
        clip_add_frame(writer, rgb, planes, error);
    }
    free(rgb);
    free(planes);
}

Image read_image(const char *path) {
    Error error = {0};
    Image image;
    image_read(path, &image, &error);
    ASSERT_OK(&error);
    lasting(image.rgb);
    return image;
}

// ---- An MP4, read back through FFmpeg's demuxer and decoders

#if HAVE_FFMPEG
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/pixdesc.h>

static Record record; // of what is being played

static void watch(Playback *playback, const AVFrame *frame, double time) {
    for (int plane = 0; plane < 3; plane++)
        for (int row = 0, halved = plane > 0; row < frame->height >> halved; row++)
            EVP_DigestUpdate(record.digests[DIGEST_FRAMES], frame->data[plane] + row * frame->linesize[plane],
                             frame->width >> halved);
    playback->frames++;
    playback->last_frame_time = time;
    playback->height = frame->height;
    playback->width = frame->width;
    playback->colour = text("%s, matrix %s, primaries %s, transfer %s, range %s, chroma %s",
                            av_get_pix_fmt_name(frame->format), av_color_space_name(frame->colorspace),
                            av_color_primaries_name(frame->color_primaries), av_color_transfer_name(frame->color_trc),
                            av_color_range_name(frame->color_range), av_chroma_location_name(frame->chroma_location));
    if (frame->data[0][0] < 128)
        return;
    playback->flashes++;
    playback->flash_time = time;
    for (int plane = 0; plane < 3; plane++)
        playback->flash_colour[plane] = frame->data[plane][0];
}

static void listen_to(Playback *playback, const AVFrame *frame, double time) {
    playback->sample_rate = frame->sample_rate;
    for (int channel = 0; channel < 2; channel++)
        for (int i = 0; i < frame->nb_samples; i++) {
            float loudness = fabsf(((const float *)frame->data[channel])[i]);
            if (channel == 0 && loudness > playback->loudest[0])
                playback->click_time = time + (double)i / frame->sample_rate;
            playback->loudest[channel] = fmaxf(playback->loudest[channel], loudness);
        }
}

static AVCodecContext *open_decoder(const AVStream *stream) {
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(stream->codecpar->codec_id));
    ck_assert_int_ge(avcodec_parameters_to_context(decoder, stream->codecpar), 0);
    decoder->pkt_timebase = stream->time_base;
    ck_assert_int_eq(avcodec_open2(decoder, NULL, NULL), 0);
    return decoder;
}

static void decode(Playback *playback, AVCodecContext *decoder, const AVPacket *packet) {
    AVFrame *frame = av_frame_alloc();
    ck_assert_int_eq(avcodec_send_packet(decoder, packet), 0);
    while (avcodec_receive_frame(decoder, frame) == 0)
        (frame->nb_samples ? listen_to : watch)(playback, frame, (double)frame->pts * av_q2d(decoder->pkt_timebase));
    av_frame_free(&frame);
}

Playback play(const char *path) {
    AVFormatContext *container = NULL;
    ck_assert_int_eq(avformat_open_input(&container, path, NULL, NULL), 0);
    ck_assert_int_eq(container->nb_streams, 2);
    const AVStream *video = container->streams[0], *audio = container->streams[1];
    const AVDictionaryEntry *comment = av_dict_get(container->metadata, "comment", NULL, 0);
    Playback playback = {.video_codec = avcodec_get_name(video->codecpar->codec_id),
                         .audio_codec = avcodec_get_name(audio->codecpar->codec_id),
                         .comment = text("%s", comment ? comment->value : ""),
                         .frame_rate = av_q2d(video->avg_frame_rate),
                         .video_seconds = (double)video->duration * av_q2d(video->time_base),
                         .audio_seconds = (double)audio->duration * av_q2d(audio->time_base)};
    AVCodecContext *decoders[] = {open_decoder(video), open_decoder(audio)};
    record = record_open(NULL, false, &(Error){0});
    AVPacket *packet = av_packet_alloc();
    for (; av_read_frame(container, packet) == 0; av_packet_unref(packet))
        decode(&playback, decoders[packet->stream_index], packet);
    for (int i = 0; i < COUNT(decoders); i++) {
        decode(&playback, decoders[i], NULL);
        avcodec_free_context(&decoders[i]);
    }
    playback.digest = lasting(malloc(LTX2_DIGEST_SIZE));
    finish_digest(&record, DIGEST_FRAMES, (char *)playback.digest);
    record_close(&record);
    av_packet_free(&packet);
    avformat_close_input(&container);
    return playback;
}
#else
Playback play(const char *path) {
    abort(); // every test that plays is skipped
}
#endif
