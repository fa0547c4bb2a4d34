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
    ck_assert_str_eq(clip_encoder(writer).name, "libx264");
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

static const Scene PLAIN = {.frames = 9, .flash = 4, .frame_rate = 24, .sample_rate = 48000};

TEST(an_mp4_is_h264_and_aac_with_bt709_tags, .unless = MISSING_FFMPEG) {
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

static const struct {
    double asked, exact;
} RATES[] = {{24, 24}, {25, 25}, {29.97, 30000 / 1001.0}, {23.976, 24000 / 1001.0}, {50, 50}, {12.5, 12.5}};
static const int64_t LENGTHS[] = {1, 9, 121};

TEST(every_frame_is_kept_and_the_sound_is_in_sync, .runs = COUNT(RATES) * COUNT(LENGTHS), .unless = MISSING_FFMPEG) {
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

TEST(the_sound_lasts_as_long_as_the_video, .runs = 2, .unless = MISSING_FFMPEG) {
    Scene scene = PLAIN;
    scene.extra_sound = _i ? 0.5 : -0.1;
    write_scene(scratch_path("clip.mp4"), scene);
    ck_assert_double_eq_tol(play(scratch_path("clip.mp4")).audio_seconds, 9 / 24.0, 1e-3);
}

TEST(the_prompt_is_kept_as_text, .unless = MISSING_FFMPEG) {
    Scene scene = PLAIN;
    scene.prompt = text("She says \"100%%s\"; a=b:c \\n $(x) `y` <i>\n狐 é 🦊%5000s", "and much later");
    write_scene(scratch_path("clip.mp4"), scene);
    ck_assert(strcmp(play(scratch_path("clip.mp4")).comment, scene.prompt) == 0);
}

TEST(the_name_chooses_neither_protocol_nor_container, .runs = 3, .unless = MISSING_FFMPEG) {
    const char *names[] = {"pipe:1", "take:2 %03d.MP4", "clip.avi"};
    ck_assert_int_eq(chdir(scratch_path("")), 0);
    write_scene(names[_i], PLAIN);
    ck_assert_mem_eq(read_text(names[_i]) + 4, "ftyp", 4);
    ck_assert_int_eq(count_entries("."), 1);
}

TEST(the_index_comes_first_and_the_bytes_repeat, .unless = MISSING_FFMPEG) {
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

TEST(a_format_that_mp4_cannot_hold_is_refused, .runs = COUNT(BAD_FORMATS), .unless = MISSING_FFMPEG) {
    ClipFormat format = {9, BAD_FORMATS[_i].height, BAD_FORMATS[_i].width, BAD_FORMATS[_i].frame_rate, .prompt = ""};
    Error error = {0};
    ck_assert(clip_check_format(&(ClipPaths){.wav = "a.wav"}, &format, &error));
    ck_assert(!clip_check_format(&(ClipPaths){.mp4 = "a.mp4"}, &format, &error));
    assert_refused(&error, BAD_FORMATS[_i].complaint);
}

TEST(a_sample_rate_that_aac_lacks_is_named, .unless = MISSING_FFMPEG) {
    Error error = {0};
    ClipPaths paths = {.mp4 = scratch_path("clip.mp4")};
    ck_assert_ptr_null(
        clip_begin(&paths, &(ClipFormat){1, ROWS, COLUMNS, 24, .prompt = ""}, &(Sound){.rate = 12345}, &error));
    ck_assert_msg(strstr(error.message, "AAC has no rate of 12345 Hz"), "%s", error.message);
    ck_assert_int_eq(count_entries(scratch_path("")), 0);
}

TEST(an_mp4_is_refused_exactly_when_ffmpeg_is_missing) {
    Error error = {0};
    ck_assert_int_eq(clip_check(&(ClipPaths){.mp4 = scratch_path("clip.mp4")}, 1, &error), HAVE_FFMPEG);
    if (!HAVE_FFMPEG)
        assert_refused(&error, "this build has no FFmpeg, which writes MP4. Ask for PNG frames and a WAV instead");
    ck_assert_int_eq(count_entries(scratch_path("")), 0);
}
