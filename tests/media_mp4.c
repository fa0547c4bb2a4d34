// MP4 files, read back through FFmpeg's demuxer and decoders as a player would.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "media.h"
#include "runtime/numbers.h"

enum { ROWS = 32, COLUMNS = 48, AREA = ROWS * COLUMNS, DARK = 40, BRIGHT = 220, BLUE_CHROMA = 90, RED_CHROMA = 170 };

// A dark, quiet clip in which one frame flashes. A click in the left channel marks that frame's start.
typedef struct {
    int64_t frames, flash;
    double frame_rate;
    int sample_rate;
    double extra_sound; // seconds, or negative
    const char *prompt;
} Scene;

static void write_scene(const char *path, Scene scene) {
    Error error = {0};
    int64_t count = llround(((double)scene.frames / scene.frame_rate + scene.extra_sound) * scene.sample_rate);
    float *samples = allocate(&error, 2 * count * (int64_t)sizeof *samples);
    samples[2 * llround((double)scene.flash / scene.frame_rate * scene.sample_rate)] = 0.9f;
    ClipFormat format = {scene.frames, ROWS, COLUMNS, scene.frame_rate, .prompt = scene.prompt};
    ClipWriter *writer =
        clip_begin(&(ClipPaths){.mp4 = path}, &format, &(Sound){samples, count, scene.sample_rate}, &error);
    free(samples);
    ASSERT_OK(&error);
    ck_assert_str_eq(clip_encoder(writer), "libx264");
    uint8_t planes[AREA * 3 / 2];
    memset(planes + AREA, BLUE_CHROMA, AREA / 4);
    memset(planes + AREA * 5 / 4, RED_CHROMA, AREA / 4);
    for (int64_t frame = 0; frame < scene.frames; frame++) {
        memset(planes, frame == scene.flash ? BRIGHT : DARK, AREA);
        clip_add_frame(writer, NULL, planes, &error);
    }
    clip_end(writer, &error);
    ASSERT_OK(&error);
}

// What a player gets from the file. Times are in seconds.
typedef struct {
    const char *video_codec, *audio_codec, *colour, *comment;
    int height, width, frames, flashes, flash_colour[3], sample_rate;
    double frame_rate, video_seconds, audio_seconds, last_frame_time, flash_time, click_time;
    float loudest[2];
} Playback;

#if HAVE_FFMPEG
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/pixdesc.h>

static void watch(Playback *playback, const AVFrame *frame, double time) {
    playback->frames++;
    playback->last_frame_time = time;
    playback->height = frame->height;
    playback->width = frame->width;
    playback->colour = text("%s, matrix %s, primaries %s, transfer %s, range %s, chroma %s",
                            av_get_pix_fmt_name(frame->format), av_color_space_name(frame->colorspace),
                            av_color_primaries_name(frame->color_primaries), av_color_transfer_name(frame->color_trc),
                            av_color_range_name(frame->color_range), av_chroma_location_name(frame->chroma_location));
    if (frame->data[0][0] < (DARK + BRIGHT) / 2)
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

static Playback play(const char *path) {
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
    AVPacket *packet = av_packet_alloc();
    for (; av_read_frame(container, packet) == 0; av_packet_unref(packet))
        decode(&playback, decoders[packet->stream_index], packet);
    for (int i = 0; i < COUNT(decoders); i++) {
        decode(&playback, decoders[i], NULL);
        avcodec_free_context(&decoders[i]);
    }
    av_packet_free(&packet);
    avformat_close_input(&container);
    return playback;
}
#else
static Playback play(const char *path) {
    abort(); // every test that plays is skipped
}
#endif

static const Scene PLAIN = {.frames = 9, .flash = 4, .frame_rate = 24, .sample_rate = 48000};

START_TEST(an_mp4_is_h264_and_aac_with_bt709_tags) {
    write_scene(scratch_path("clip.mp4"), PLAIN);
    Playback playback = play(scratch_path("clip.mp4"));
    ck_assert_str_eq(playback.video_codec, "h264");
    ck_assert_str_eq(playback.audio_codec, "aac");
    ck_assert_str_eq(playback.colour,
                     "yuv420p, matrix bt709, primaries bt709, transfer bt709, range tv, chroma center");
    ck_assert(playback.height == ROWS && playback.width == COLUMNS);
    ck_assert_int_le(abs(playback.flash_colour[0] - BRIGHT), 2);
    ck_assert_int_le(abs(playback.flash_colour[1] - BLUE_CHROMA), 2);
    ck_assert_int_le(abs(playback.flash_colour[2] - RED_CHROMA), 2);
}
END_TEST

static const struct {
    double asked, exact;
} RATES[] = {{24, 24}, {25, 25}, {29.97, 30000 / 1001.0}, {23.976, 24000 / 1001.0}, {50, 50}, {12.5, 12.5}};
static const int64_t LENGTHS[] = {1, 9, 121};

START_TEST(every_frame_is_kept_and_the_sound_is_in_sync) {
    int64_t frames = LENGTHS[_i % COUNT(LENGTHS)];
    double asked = RATES[_i / COUNT(LENGTHS)].asked, rate = RATES[_i / COUNT(LENGTHS)].exact;
    Scene scene = {
        .frames = frames, .flash = frames * 3 / 4, .frame_rate = asked, .sample_rate = _i % 2 ? 24000 : 48000};
    write_scene(scratch_path("clip.mp4"), scene);
    Playback playback = play(scratch_path("clip.mp4"));
    ck_assert_int_eq(playback.frames, frames);
    ck_assert_double_eq_tol(playback.frame_rate, rate, 1e-9);
    ck_assert_double_eq_tol(playback.last_frame_time, (double)(frames - 1) / rate, 1e-9);
    ck_assert_double_eq_tol(playback.video_seconds, (double)frames / rate, 1e-3); // MP4 counts a clip's length in ms
    ck_assert_int_eq(playback.flashes, 1);
    ck_assert_double_eq_tol(playback.flash_time, (double)scene.flash / rate, 1e-9);
    ck_assert_int_eq(playback.sample_rate, scene.sample_rate);
    ck_assert_double_eq_tol(playback.click_time, playback.flash_time, 2.0 / scene.sample_rate);
    ck_assert(playback.loudest[0] > 0.3f && playback.loudest[1] < 0.05f);
}
END_TEST

START_TEST(the_sound_lasts_as_long_as_the_video) {
    Scene scene = PLAIN;
    scene.extra_sound = _i ? 0.5 : -0.1;
    write_scene(scratch_path("clip.mp4"), scene);
    ck_assert_double_eq_tol(play(scratch_path("clip.mp4")).audio_seconds, 9 / 24.0, 1e-3);
}
END_TEST

START_TEST(the_prompt_is_kept_as_text) {
    Scene scene = PLAIN;
    scene.prompt = text("She says \"100%%s\"; a=b:c \\n $(x) `y` <i>\n狐 é 🦊%5000s", "and much later");
    write_scene(scratch_path("clip.mp4"), scene);
    ck_assert(strcmp(play(scratch_path("clip.mp4")).comment, scene.prompt) == 0);
}
END_TEST

START_TEST(the_name_chooses_neither_protocol_nor_container) {
    const char *names[] = {"pipe:1", "take:2 %03d.MP4", "clip.avi"};
    ck_assert_int_eq(chdir(scratch_path("")), 0);
    write_scene(names[_i], PLAIN);
    int64_t bytes;
    char *contents = read_file(names[_i], &bytes);
    ck_assert_mem_eq(contents + 4, "ftyp", 4);
    free(contents);
    ck_assert_int_eq(count_entries("."), 1);
}
END_TEST

START_TEST(the_index_comes_first_and_the_bytes_repeat) {
    int64_t bytes[2];
    char *contents[2];
    for (int run = 0; run < 2; run++) {
        write_scene(scratch_path("clip.mp4"), PLAIN);
        contents[run] = read_file(scratch_path("clip.mp4"), &bytes[run]);
    }
    const char *index = memmem(contents[0], (size_t)bytes[0], "moov", 4);
    ck_assert(index && index < (const char *)memmem(contents[0], (size_t)bytes[0], "mdat", 4));
    ck_assert(bytes[0] == bytes[1] && memcmp(contents[0], contents[1], (size_t)bytes[0]) == 0);
    free(contents[0]);
    free(contents[1]);
}
END_TEST

static const struct {
    int64_t height, width;
    double frame_rate;
    const char *complaint;
} BAD_FORMATS[] = {
    {32, 33, 24, "cannot be 33x32. Give even sides"},
    {16386, 32, 24, "at most 16384"},
    {32, 32, 0, "frame rate of 0. Give one from"},
    {32, 32, NAN, "frame rate of"},
    {32, 32, 1e9, "frame rate of 1e+09"},
};

START_TEST(a_format_that_mp4_cannot_hold_is_refused) {
    ClipFormat format = {9, BAD_FORMATS[_i].height, BAD_FORMATS[_i].width, BAD_FORMATS[_i].frame_rate, .prompt = ""};
    Error error = {0};
    ck_assert(clip_check_format(&(ClipPaths){.wav = "a.wav"}, &format, &error));
    ck_assert(!clip_check_format(&(ClipPaths){.mp4 = "a.mp4"}, &format, &error));
    assert_refused(&error, BAD_FORMATS[_i].complaint);
}
END_TEST

START_TEST(a_sample_rate_that_aac_lacks_is_named) {
    Error error = {0};
    ClipPaths paths = {.mp4 = scratch_path("clip.mp4")};
    ck_assert_ptr_null(
        clip_begin(&paths, &(ClipFormat){1, ROWS, COLUMNS, 24, .prompt = ""}, &(Sound){.rate = 12345}, &error));
    ck_assert_msg(strstr(error.message, "AAC has no rate of 12345 Hz"), "%s", error.message);
    ck_assert_int_eq(count_entries(scratch_path("")), 0);
}
END_TEST

START_TEST(an_mp4_is_refused_exactly_when_ffmpeg_is_missing) {
    Error error = {0};
    ck_assert_int_eq(clip_check(&(ClipPaths){.mp4 = scratch_path("clip.mp4")}, 1, &error), HAVE_FFMPEG);
    if (!HAVE_FFMPEG)
        assert_refused(&error, "this build has no FFmpeg, which writes MP4. Ask for PNG frames and a WAV instead");
    ck_assert_int_eq(count_entries(scratch_path("")), 0);
}
END_TEST

SUITE(media_mp4) {
    add_test_unless(MISSING_FFMPEG, suite, an_mp4_is_h264_and_aac_with_bt709_tags, 1);
    add_test_unless(MISSING_FFMPEG, suite, every_frame_is_kept_and_the_sound_is_in_sync, COUNT(RATES) * COUNT(LENGTHS));
    add_test_unless(MISSING_FFMPEG, suite, the_sound_lasts_as_long_as_the_video, 2);
    add_test_unless(MISSING_FFMPEG, suite, the_prompt_is_kept_as_text, 1);
    add_test_unless(MISSING_FFMPEG, suite, the_name_chooses_neither_protocol_nor_container, 3);
    add_test_unless(MISSING_FFMPEG, suite, the_index_comes_first_and_the_bytes_repeat, 1);
    add_test_unless(MISSING_FFMPEG, suite, a_format_that_mp4_cannot_hold_is_refused, COUNT(BAD_FORMATS));
    add_test_unless(MISSING_FFMPEG, suite, a_sample_rate_that_aac_lacks_is_named, 1);
    add_test(suite, an_mp4_is_refused_exactly_when_ffmpeg_is_missing, 1);
}
