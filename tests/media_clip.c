// WAV, PNG frames and the contact sheet, and the promise that a clip's files appear together or not at all.
#include <math.h>
#include <sndfile.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "media.h"
#include "runtime/numbers.h"

static const Sound SILENCE = {.rate = 48000};

static void write_noise(const ClipPaths *paths, int64_t frames, const Sound *sound, Error *error) {
    ClipFormat format = {frames, 64, 64, 24, .prompt = ""};
    ClipWriter *writer = clip_begin(paths, &format, sound, error);
    add_noise_frames(writer, &format, frames, error);
    clip_end(writer, error);
}

TEST(a_wav_keeps_every_sample_and_clips_loud_ones) {
    float samples[] = {0, 0.5f, -0.25f, 1, -1, 1.5f, -1.5f, 0.125f};
    short expected[] = {0, 16384, -8192, 32767, -32768, 32767, -32768, 4096}, got[16];
    Error error = {0};
    write_noise(&(ClipPaths){.wav = scratch_path("a.wav")}, 1, &(Sound){samples, 4, 24000}, &error);
    ASSERT_OK(&error);
    SF_INFO format = {0};
    SNDFILE *wav = sf_open(scratch_path("a.wav"), SFM_READ, &format);
    ck_assert(wav && format.channels == 2 && format.samplerate == 24000);
    ck_assert_int_eq(format.format, SF_FORMAT_WAV | SF_FORMAT_PCM_16);
    ck_assert_int_eq(sf_readf_short(wav, got, 8), 4);
    for (int i = 0; i < COUNT(expected); i++)
        ck_assert_int_eq(got[i], expected[i]);
    sf_close(wav);
}

TEST(png_frames_hold_the_nearest_codes) {
    float frames[2][6] = {{0, 1, 0.5f, 0.499f, 0.001f, 0.003f}, {-1, 2, NAN, 0.2f, 0.4f, 0.6f}};
    uint8_t expected[2][6] = {{0, 255, 128, 127, 0, 1}, {0, 255, 0, 51, 102, 153}};
    Error error = {0};
    ClipPaths paths = {.frames_folder = scratch_path("frames/")};
    ClipWriter *writer = clip_begin(&paths, &(ClipFormat){2, 1, 2, 24, .prompt = ""}, &SILENCE, &error);
    ck_assert_ptr_null(clip_encoder(writer).name);
    clip_add_frame(writer, frames[0], NULL, &error);
    clip_add_frame(writer, frames[1], NULL, &error);
    clip_end(writer, &error);
    ASSERT_OK(&error);
    ck_assert_int_eq(count_entries(paths.frames_folder), 2 + 1); // and their list
    for (int frame = 0; frame < 2; frame++) {
        Image image = read_image(scratch_path(text("frames/frame_0000%d.png", frame)));
        ck_assert(image.height == 1 && image.width == 2);
        ck_assert_mem_eq(image.rgb, expected[frame], 6);
    }
}

TEST(a_shorter_clip_replaces_all_of_a_longer_one_and_nothing_else) {
    Error error = {0};
    ClipPaths paths = {.frames_folder = scratch_path("")};
    write_string(scratch_path("notes.txt"), "mine");
    write_noise(&paths, 4, &SILENCE, &error);
    write_noise(&paths, 2, &SILENCE, &error);
    ASSERT_OK(&error);
    ck_assert_int_eq(count_entries(paths.frames_folder), 2 + 2); // and the list
    ck_assert(file_exists(scratch_path("frame_00001.png")));
    assert_file_holds(scratch_path("notes.txt"), "mine");
}

// Red tells the frame's number. Green has stripes a pixel wide, which only an average turns to an even grey.
static Image sheet_of(int64_t frames, int64_t height, int64_t width) {
    Error error = {0};
    ClipPaths paths = {.contact_sheet = scratch_path("sheet.png")};
    ClipWriter *writer = clip_begin(&paths, &(ClipFormat){frames, height, width, 24, .prompt = ""}, &SILENCE, &error);
    float *rgb = allocate(&error, height * width * 3 * (int64_t)sizeof *rgb);
    for (int64_t frame = 0; frame < frames; frame++) {
        for (int64_t i = 0; i < height * width; i++) {
            rgb[3 * i] = (float)(frame + 1) / 255;
            rgb[3 * i + 1] = i % 2 ? 0.8f : 0;
        }
        clip_add_frame(writer, rgb, NULL, &error);
    }
    clip_end(writer, &error);
    free(rgb);
    ASSERT_OK(&error);
    return read_image(scratch_path("sheet.png"));
}

static const struct {
    int frames, across, down, shown[12]; // counting from 1; 0 is an empty cell
} SHEETS[] = {
    {1, 1, 1, {1}},
    {5, 3, 2, {1, 2, 3, 4, 5, 0}},
    {9, 3, 3, {1, 2, 3, 4, 5, 6, 7, 8, 9}},
    {121, 4, 3, {1, 12, 23, 34, 45, 56, 66, 77, 88, 99, 110, 121}},
};

TEST(a_contact_sheet_runs_evenly_from_the_first_frame_to_the_last, .runs = COUNT(SHEETS)) {
    enum { GAP = 4, ROWS = 6, COLUMNS = 10 };
    int across = SHEETS[_i].across, down = SHEETS[_i].down;
    Image sheet = sheet_of(SHEETS[_i].frames, ROWS, COLUMNS);
    ck_assert_int_eq(sheet.height, GAP + down * (ROWS + GAP));
    ck_assert_int_eq(sheet.width, GAP + across * (COLUMNS + GAP));
    for (int cell = 0; cell < across * down; cell++) {
        int64_t top = GAP + cell / across * (ROWS + GAP), left = GAP + cell % across * (COLUMNS + GAP);
        ck_assert_int_eq(sheet.rgb[(top * sheet.width + left) * 3], SHEETS[_i].shown[cell]);
    }
}

TEST(a_contact_sheet_shrinks_large_frames_by_averaging) {
    Image sheet = sheet_of(1, 8, 1920);
    ck_assert(sheet.height == 4 + 2 + 4 && sheet.width == 4 + 480 + 4);
    for (int x = 4; x < 4 + 480; x++)
        ck_assert_int_eq(sheet.rgb[(5 * sheet.width + x) * 3 + 1], 102);
}

// ---- Failures

static const char *const OLD_FILES[] = {"clip.mp4", "clip.wav", "sheet.png", "frames/frame_00000.png",
                                        "frames/frame_00009.png"};

static ClipPaths put_old_clip(void) {
    ck_assert_int_eq(mkdir(scratch_path("frames"), 0777), 0);
    for (int i = 0; i < COUNT(OLD_FILES); i++)
        write_string(scratch_path(OLD_FILES[i]), "old");
    return (ClipPaths){HAVE_FFMPEG ? scratch_path("clip.mp4") : NULL, scratch_path("clip.wav"), scratch_path("frames"),
                       scratch_path("sheet.png")};
}

static const struct {
    int frames_given;
    bool cancelled;
    const char *message;
} MISHAPS[] = {
    {0, true, "cancelled"},
    {9, true, "cancelled"},
    {8, false, "the clip was to have 9 frames and was given 8"},
    {10, false, "the clip was to have 9 frames and was given 10"},
};

TEST(an_earlier_clip_survives_a_run_that_goes_wrong, .runs = COUNT(MISHAPS)) {
    Error error = {0};
    ClipPaths paths = put_old_clip();
    ClipFormat format = {9, 16, 16, 24, .prompt = ""};
    ClipWriter *writer = clip_begin(&paths, &format, &SILENCE, &error);
    add_noise_frames(writer, &format, MISHAPS[_i].frames_given, &error);
    ASSERT_OK(&error);
    if (MISHAPS[_i].cancelled)
        cancel(&error);
    clip_end(writer, &error);
    ck_assert_str_eq(error.message, MISHAPS[_i].message);
    for (int i = 0; i < COUNT(OLD_FILES); i++)
        assert_file_holds(scratch_path(OLD_FILES[i]), "old");
    ck_assert_int_eq(count_entries(scratch_path("")), 4);
    ck_assert_int_eq(count_entries(scratch_path("frames")), 2);
}

TEST(a_cancelled_run_removes_the_folder_that_it_made) {
    Error error = {0};
    ClipFormat format = {2, 16, 16, 24, .prompt = ""};
    ClipWriter *writer = clip_begin(&(ClipPaths){.frames_folder = scratch_path("frames")}, &format, &SILENCE, &error);
    add_noise_frames(writer, &format, 1, &error);
    ck_assert_int_eq(count_entries(scratch_path("frames")), 1);
    cancel(&error);
    clip_end(writer, &error);
    ck_assert_int_eq(count_entries(scratch_path("")), 0);
}

TEST(one_bad_output_refuses_the_clip_before_it_begins) {
    const char *good = scratch_path("a"), *bad = scratch_path("absent/a");
    const struct {
        ClipPaths paths;
        const char *complaint;
    } CASES[] = {
        {{.wav = bad, .contact_sheet = good}, "Create the folder first"},
        {{.wav = good, .contact_sheet = bad}, "Create the folder first"},
        {{.wav = good, .frames_folder = bad}, "Create the folder first"},
        {{.wav = good, .contact_sheet = scratch_path("./a")}, "Give each a name of its own"},
        {{.wav = good, .frames_folder = scratch_path("a/")}, "Give each a name of its own"},
        {{.wav = good, .mp4 = bad}, HAVE_FFMPEG ? "Create the folder first" : "no FFmpeg"},
    };
    for (int i = 0; i < COUNT(CASES); i++) {
        Error error = {0};
        ck_assert(!clip_check(&CASES[i].paths, 1, &error));
        assert_refused(&error, CASES[i].complaint);
        ck_assert_int_eq(count_entries(scratch_path("")), 0);
    }
}
