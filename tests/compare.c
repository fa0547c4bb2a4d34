// The figures of compare: known answers, the plain definition, and what is made of odd and bad runs.
#include <math.h>
#include <stdlib.h>

#include "ladder.h"
#include "media.h"
#include "runtime/numbers.h"
#include "weights/config.h"

// ---- Shared

static float *lasting_floats(int64_t count) {
    static float *volatile all[256]; // holds them, so that none counts as leaked
    static int used;
    ck_assert_int_lt(used, COUNT(all));
    return all[used++] = calloc((size_t)count, sizeof(float));
}

// Every value is exact in an f32 and needs no maths library, so another program can make the same run.
MadeRun rippling_run(Grid size, float noise, uint64_t seed) {
    int64_t values = grid_volume(size) * 3, samples = 2000 * size.frames;
    MadeRun run = {size, lasting_floats(values), lasting_floats(2 * samples), samples};
    for (int64_t i = 0; i < values + 2 * samples; i++) {
        int64_t x = i / 3 % size.width, y = i / 3 / size.width % size.height, frame = i / 3 / size.width / size.height;
        float disturbance = noise * ((float)(scramble(seed << 32 | (uint64_t)i) % 257) / 128 - 1);
        if (i < values)
            run.frames[i] = (float)(32 + llabs((2 * x + y + 4 * frame + 9 * (i % 3)) % 128 - 64)) / 128 + disturbance;
        else
            run.sound[i - values] = (float)(llabs((i - values) % 128 - 64) - 32) / 128 + disturbance;
    }
    return run;
}

void put_dump(const char *name, MadeRun run, const char *prompt) {
    Grid size = run.size;
    const StoredTensor tensors[] = {
        {"out.frames", "F32", SHAPE(size.frames, size.height, size.width, 3), run.frames, grid_volume(size) * 12},
        {"out.waveform", "F32", SHAPE(2, run.samples), run.sound, run.samples * 8}};
    cJSON *metadata = prompt ? cJSON_Parse("{\"frame_rate\": \"24\", \"sample_rate\": \"48000\"}") : NULL;
    if (prompt)
        cJSON_AddStringToObject(metadata, "prompt", prompt);
    Error error = {0};
    safetensors_write(scratch_path(name), tensors, run.sound ? 2 : 1, metadata, &error);
    cJSON_Delete(metadata);
    ASSERT_OK(&error);
}

Outcome run_compare(const char *flags) {
    return run_in_scratch("ltx2", text("compare --threads 1 %s", flags));
}

const cJSON *findings_for(const char *flags) {
    assert_outcome(run_compare(text("%s --report findings.json", flags)), 0, "");
    return read_json(scratch_path("findings.json"));
}

static double item(const cJSON *findings, const char *list, int index) {
    return cJSON_GetNumberValue(cJSON_GetArrayItem(json_at(findings, list), index));
}

static const char *notes_of(const cJSON *findings) {
    const char *notes = "";
    for (const cJSON *note = json_at(findings, "notes")->child; note; note = note->next)
        notes = text("%s%s\n", notes, note->valuestring);
    return notes;
}

static const Grid SMALL = {{3, 24, 32}};

// ---- Figures

// From scikit-image's peak_signal_noise_ratio and structural_similarity in float64, with data_range=1,
// channel_axis=-1, gaussian_weights=True and use_sample_covariance=False.
static const struct {
    float noise;
    double psnr[2], ssim[2];
} KNOWN[] = {
    {0x1p-2f, {16.76096, 16.81670}, {0.097901, 0.097957}},
    {0x1p-5f, {34.82276, 34.87849}, {0.871066, 0.871946}},
    {0x1p-9f, {58.90516, 58.96089}, {0.999420, 0.999425}},
};

TEST(the_figures_are_those_of_scikit_image, .runs = COUNT(KNOWN)) {
    Grid size = grid_of(2, 20, 300); // a row is more than one run of the SSIM's loop
    put_dump("a", rippling_run(size, 0, 0), "");
    put_dump("b", rippling_run(size, KNOWN[_i].noise, 1), "");
    const cJSON *findings = findings_for("a b");
    for (int frame = 0; frame < 2; frame++) {
        ck_assert_double_eq_tol(item(findings, "frame_psnr", frame), KNOWN[_i].psnr[frame], 1e-4);
        ck_assert_double_eq_tol(item(findings, "frame_ssim", frame), KNOWN[_i].ssim[frame], 2e-5);
    }
    ck_assert_double_eq_tol(number_at(findings, "ssim"), (KNOWN[_i].ssim[0] + KNOWN[_i].ssim[1]) / 2, 2e-5);
}

static double ssim_of_window(const float *a, const float *b, int64_t stride) {
    double total = 0, mean_a = 0, mean_b = 0, aa = 0, bb = 0, ab = 0;
    for (int64_t y = 0; y < 11; y++)
        for (int64_t x = 0; x < 11; x++) {
            double weight = exp(-(double)((y - 5) * (y - 5) + (x - 5) * (x - 5)) / 4.5);
            double p = a[y * stride + 3 * x], q = b[y * stride + 3 * x];
            total += weight;
            mean_a += weight * p, mean_b += weight * q;
            aa += weight * p * p, bb += weight * q * q, ab += weight * p * q;
        }
    mean_a /= total, mean_b /= total;
    double levels = mean_a * mean_a + mean_b * mean_b;
    return (2 * mean_a * mean_b + 1e-4) * (2 * (ab / total - mean_a * mean_b) + 9e-4) /
           ((levels + 1e-4) * ((aa + bb) / total - levels + 9e-4));
}

TEST(ssim_is_its_definition_at_any_size_and_thread_count, .runs = 7) {
    Random random = {(uint64_t)_i};
    Grid size = grid_of(1, 11 + _i % 4, _i == 0 ? 11 : _i < 4 ? 264 + _i : random_between(&random, 12, 600));
    const float *a = rippling_run(size, 0.25f / (float)(1 << _i), 1).frames;
    const float *b = rippling_run(size, 0.125f / (float)(1 << _i), 2).frames;
    int64_t stride = 3 * size.width, rows = size.height - 10, across = stride - 30;
    double sum = 0;
    for (int64_t y = 0; y < rows; y++)
        for (int64_t x = 0; x < across; x++)
            sum += ssim_of_window(a + y * stride + x, b + y * stride + x, stride);
    Error error = {0};
    double ssim = structural_similarity(a, b, size, 1, &error), defined = sum / (double)(rows * across);
    ck_assert_double_eq_tol(1 - ssim, 1 - defined, 2e-4 * (1 - defined));
    ck_assert(ssim == structural_similarity(b, a, size, 3, &error));
    ck_assert(structural_similarity(a, a, size, 1, &error) == 1);
}

// B's frames are lighter than A's by 1/64, 1/8 and -1/64, and its sound is 0.9 of A's.
TEST(the_worst_frame_the_seam_and_the_sound_have_known_answers) {
    MadeRun a = rippling_run(SMALL, 0, 0), b = rippling_run(SMALL, 0, 0);
    int64_t values = SMALL.height * SMALL.width * 3;
    for (int64_t i = 0; i < 3 * values; i++) {
        int64_t frame = i / values;
        a.frames[i] = 0.25f + 0.125f * (float)frame;
        b.frames[i] = a.frames[i] + (const float[]){1.f / 64, 1.f / 8, -1.f / 64}[frame];
    }
    for (int64_t i = 0; i < 2 * b.samples; i++)
        b.sound[i] *= 0.9f;
    put_dump("a", a, "");
    put_dump("b", b, "");
    char *table;
    Ltx2Distance distance;
    Ltx2Compare options = {scratch_path("a"), scratch_path("b"), .report = scratch_path("a.json"), .threads = 1};
    ck_assert_int_eq(ltx2_compare(&options, &distance, &table, NULL), LTX2_OK);
    ck_assert(distance.worst_frame == 1 && distance.num_frames == 3 && distance.height == 24 && distance.width == 32);
    ck_assert_double_eq_tol(distance.psnr, -10 * log10((2.0 / 4096 + 1.0 / 64) / 3), 1e-9);
    ck_assert_double_eq_tol(distance.worst_psnr, 20 * log10(8), 1e-9);
    ck_assert_double_eq_tol(distance.seam_psnr, 20 * log10(32), 1e-9);
    ck_assert_double_eq_tol(distance.audio_snr, 20, 1e-4);
    const cJSON *findings = read_json(scratch_path("a.json"));
    ck_assert_double_eq_tol(number_at(findings, "a.jump_psnr"), 20 * log10(4), 1e-4);
    ck_assert_double_eq_tol(number_at(findings, "a.step_psnr"), 20 * log10(8), 1e-4);
    ck_assert_double_eq_tol(number_at(findings, "b.jump_psnr"), -20 * log10(7.0 / 32), 1e-4);
    assert_words(table, "    2  36.1 dB|PSNR         22.7 dB|Worst frame  1, at 18.1 dB|seam  30.1 dB|SNR  20.0 dB");
    free(table);
}

TEST(identical_runs_are_endless_and_still_json) {
    put_dump("a", rippling_run(SMALL, 0.125f, 0), "");
    const cJSON *findings = findings_for("a a");
    ck_assert(number_at(findings, "psnr") == 999 && number_at(findings, "audio_snr") == 999);
    ck_assert(item(findings, "frame_psnr", 2) == 999 && number_at(findings, "ssim") == 1);
    assert_outcome(run_compare("a a --page a.html --side-by-side a.png"), 0, "PSNR         identical|SNR  identical");
    Ltx2Distance distance;
    ltx2_compare(&(Ltx2Compare){scratch_path("a"), scratch_path("a"), .threads = 1}, &distance, NULL, NULL);
    ck_assert(distance.psnr == INFINITY && distance.seam_psnr == INFINITY);
}

TEST(odd_runs_get_what_figures_they_can) {
    MadeRun run = rippling_run(SMALL, 0, 0), mute = run, shorter = run, slower = run, silent = run;
    mute.sound = NULL;
    shorter.samples -= 100;
    slower.samples /= 2;
    silent.sound = lasting_floats(2 * run.samples);
    put_dump("run", run, "A fox.");
    put_dump("mute", mute, "A dog.");
    put_dump("shorter", shorter, NULL);
    put_dump("slower", slower, NULL);
    put_dump("silent", silent, NULL);
    put_dump("still", rippling_run(grid_of(1, 11, 11), 0, 0), NULL);

    const cJSON *findings = findings_for("run mute --page a.html");
    ck_assert(cJSON_IsNull(json_at(findings, "audio_snr")) && number_at(findings, "psnr") == 999);
    assert_words(notes_of(findings), "B has no sound|different prompts");
    assert_words(notes_of(findings_for("run shorter")), "first 5900 samples: A has more");
    assert_outcome(run_compare("run slower"), 0, "SNR  not compared|48000 Hz|24000 Hz");
    ck_assert(number_at(findings_for("silent run"), "audio_snr") == -999);
    ck_assert(cJSON_IsNull(json_at(findings_for("still still --page a.html --side-by-side a.png"), "seam_psnr")));

    run.frames[0] = 1;
    put_dump("white", run, NULL);
    run.frames[0] = 7;
    put_dump("whiter", run, NULL);
    ck_assert(number_at(findings_for("white whiter"), "psnr") == 999);
}

// ---- The forms of a run

TEST(one_run_in_each_form_is_near_itself) {
    assert_outcome(run_generate(TINY_JOB
                                " --model pocket --decoder conv --prompt 'a red ball bouncing' --frame-rate 30 "
                                "--dump '%s' --frames-dir '%s' --wav '%s' %s",
                                scratch_path("dump"), scratch_path("frames"), scratch_path("a.wav"),
                                HAVE_FFMPEG ? text("--output-path '%s'", scratch_path("take:1.MP4")) : ""),
                   0, "");
    const cJSON *findings = findings_for("dump frames/ --wav-b a.wav");
    ck_assert_double_eq_tol(number_at(findings, "psnr"), 10 * log10(12 * 255 * 255), 2); // the noise of rounding
    ck_assert(number_at(findings, "audio_snr") > 50 && number_at(findings, "frame_rate") == 30);
    ck_assert_str_eq(string_at(findings, "a.prompt"), "a red ball bouncing");
    assert_words(notes_of(findings), "B is 8-bit");
    assert_outcome(run_compare("frames dump"), 0, "A has no sound|--wav-a");

    // As another program numbers them, and with what a desktop leaves there.
    run_shell(text("cd '%s' && mkdir other && for n in 0 1 2 3 4 5 6 7 8; do cp frames/*$n.png other/$((n + 5)).PNG; "
                   "done && touch other/._5.PNG other/Thumbs.db other/sheet.png",
                   scratch_path("")),
              NULL);
    ck_assert(number_at(findings_for("frames other"), "psnr") == 999);
    remove(scratch_path("other/9.PNG"));
    assert_outcome(run_compare("frames other"), 2, "8.PNG is followed by 10.PNG");
    if (!HAVE_FFMPEG)
        return;
    findings = findings_for("take:1.MP4 dump --page a.html");
    ck_assert(number_at(findings, "psnr") > 30 && number_at(findings, "audio_snr") > 15);
    ck_assert_str_eq(string_at(findings, "a.prompt"), "a red ball bouncing");
    assert_words(notes_of(findings), "A is an MP4, whose compression counts");
}

// With BT.601's matrix in place of BT.709's, this red would be 20 levels out.
TEST(an_mp4_is_read_in_its_own_colours_or_refused_if_cut, .unless = MISSING_FFMPEG) {
    ltx2_take_ffmpeg_log();
    enum { SIDE = 32, AREA = SIDE * SIDE };
    MadeRun red = rippling_run(grid_of(4, SIDE, SIDE), 0, 0);
    for (int i = 0; i < 4 * AREA * 3; i++)
        red.frames[i] = i % 3 == 0 ? 1 : 0;
    put_dump("red", red, NULL);
    uint8_t planes[AREA * 3 / 2];
    for (int i = 0; i < COUNT(planes); i++)
        planes[i] = i < AREA ? 63 : i < AREA * 5 / 4 ? 102 : 240;
    Error error = {0};
    ClipFormat format = {4, SIDE, SIDE, 24, "", .lossless = true};
    ClipWriter *writer = clip_begin(&(ClipPaths){.mp4 = scratch_path("a.mp4")}, &format,
                                    &(Sound){red.sound, red.samples, 48000}, &error);
    for (int i = 0; i < 4; i++)
        clip_add_frame(writer, NULL, planes, &error);
    clip_end(writer, &error);
    ASSERT_OK(&error);
    ck_assert(number_at(findings_for("red a.mp4"), "psnr") > 48);

    int64_t bytes;
    char *whole = read_file(scratch_path("a.mp4"), &bytes);
    for (int64_t kept = 12; kept < bytes; kept += bytes / 40) {
        write_file(scratch_path("cut.mp4"), whole, kept);
        Ltx2Error refusal;
        Ltx2Compare options = {scratch_path("red"), scratch_path("cut.mp4"), .threads = 1};
        ck_assert_msg(ltx2_compare(&options, NULL, NULL, &refusal) == LTX2_REFUSED, "%d bytes passed", (int)kept);
        assert_words(refusal.message, "cut.mp4");
    }
    free(whole);
}

TEST(the_official_results_are_a_run) {
    MadeRun run = rippling_run(SMALL, 0, 0);
    int64_t values = grid_volume(SMALL) * 3;
    uint16_t *halves = (uint16_t *)lasting_floats(values);
    for (int64_t i = 0; i < values; i++) {
        halves[i] = (const uint16_t[]){0x3555, 0x3c00, 0x0001, 0xb800, 0}[i % 5];
        run.frames[i] = (const float[]){0x555p-12f, 1, 0x1p-24f, 0, 0}[i % 5];
    }
    put_dump("wide", run, NULL);
    Error error = {0};
    safetensors_write(scratch_path("half"),
                      &(StoredTensor){"out.frames", "F16", SHAPE(3, 24, 32, 3), halves, 2 * values}, 1, NULL, &error);
    ck_assert(number_at(findings_for("wide half"), "psnr") == 999);

    const char *official = "tests/parity/conv_tiles_with_images.safetensors";
    Ltx2Distance distance;
    ck_assert_int_eq(ltx2_compare(&(Ltx2Compare){official, official, .threads = 1}, &distance, NULL, NULL), LTX2_OK);
    ck_assert(distance.num_frames == 17 && distance.width == 128 && distance.audio_snr == INFINITY);
}

// ---- Bad input

static const struct {
    const char *flags, *words;
} BAD[] = {
    {"a", "needs two runs"},
    {"a a a", "'a' is a third"},
    {"a absent", "cannot read absent"},
    {"a wider", "a is 32x24 and wider is 33x24|--width"},
    {"a longer", "a has 3 frames and longer has 4|--num-frames"},
    {"tiny tiny", "sides of 11 to 8192"},
    {"a nan", "nan has a NaN or an infinity in frame 2"},
    {"loud a", "loud has a NaN or an infinity at sample 7"},
    {"a cut", "cut is truncated"},
    {"a empty", "empty is empty"},
    {"a words", "words is neither safetensors nor MP4|--dump"},
    {"a weights", "no tensor out.frames"},
    {"a planar", "F32 [3, 3, 24, 32]|[frames, height, width, 3]"},
    {"a .", "no numbered PNG"},
    {"a /dev/null", "a pipe or a device"},
    {"a a --wav-a words", "cannot read the sound words"},
    {"a a --report ./a", "would overwrite the file of A"},
    {"a a --report old", "--page old would overwrite the file of --report"},
    {"a . --side-by-side frame_00000.png", "would become a frame"},
    {"a a --report absent/a", "does not exist"},
    {"a a --frame-rate 1000", "1 to 240"},
    {"a a --seed 1", "no flag --seed"},
};

TEST(bad_input_is_refused_and_old_outputs_stay) {
    MadeRun run = rippling_run(SMALL, 0, 0);
    put_dump("a", run, "");
    put_dump("wider", rippling_run(grid_of(3, 24, 33), 0, 0), "");
    put_dump("longer", rippling_run(grid_of(4, 24, 32), 0, 0), "");
    put_dump("tiny", rippling_run(grid_of(3, 10, 32), 0, 0), "");
    Error error = {0};
    StoredTensor planar = {"out.frames", "F32", SHAPE(3, 3, 24, 32), run.frames, grid_volume(SMALL) * 12};
    safetensors_write(scratch_path("planar"), &planar, 1, NULL, &error);
    planar.name = "weight";
    safetensors_write(scratch_path("weights"), &planar, 1, NULL, &error);
    run.frames[grid_volume(SMALL) * 3 - 1] = NAN;
    put_dump("nan", run, "");
    run.sound[7] = INFINITY;
    put_dump("loud", run, "");
    run_shell(text("cd '%s' && head -c 999 a >cut && : >empty && printf old | tee words >old", scratch_path("")), NULL);

    int entries = count_entries(scratch_path(""));
    for (int i = 0; i < COUNT(BAD); i++)
        assert_outcome(run_compare(text("--page old %s", BAD[i].flags)), 2, BAD[i].words);
    assert_file_holds(scratch_path("old"), "old");
    ck_assert_int_eq(count_entries(scratch_path("")), entries);
}

static bool stop_after(const Ltx2Progress *progress, void *context) {
    ck_assert(progress->fraction >= 0 && progress->fraction <= 1);
    return (*(int *)context)-- > 0;
}

TEST(cancelling_at_any_moment_leaves_nothing) {
    put_dump("a", rippling_run(SMALL, 0, 0), "");
    for (int moment = 0; moment <= 8; moment++) { // each frame of two passes, and before and after the writing
        int calls = moment;
        Ltx2Compare options = {scratch_path("a"), scratch_path("a"),         .page = scratch_path("a.html"),
                               .threads = 1,      .on_progress = stop_after, .context = &calls};
        ck_assert_int_eq(ltx2_compare(&options, NULL, NULL, NULL), moment < 8 ? LTX2_CANCELLED : LTX2_OK);
        ck_assert_int_eq(count_entries(scratch_path("")), moment < 8 ? 1 : 2);
    }
}
