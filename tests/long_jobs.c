// What a user is told before and during a long job: all the memory that it needs, how long it will take without a GPU,
// and how far it has come.
#include <stdlib.h>
#include <string.h>

#include "media.h"
#include "setup/rehearsal.h"
#include "shortage.h"

// ---- Memory

static Outcome run_within(int mebibytes, const char *command) {
    return run_short((Shortage){.has_limit = true, .resource = RLIMIT_DATA, .limit = (rlim_t)mebibytes << 20}, command);
}

static double number_after(const char *words, Outcome outcome) {
    ck_assert_msg(strstr(outcome.output, words), "%s", outcome.output);
    return strtod(strstr(outcome.output, words) + strlen(words), NULL);
}

// The file is only the header of a JPEG of 8000x6000, so decoding it would give another message.
TEST(photos_that_will_not_fit_are_refused_before_they_are_decoded, .runs = 2, .unless = MISSING_OWN_ALLOCATOR) {
    static const char HEADER[] = "\xff\xd8\xff\xc0\0\x11\x08\x17\x70\x1f\x40\3\1\x11\0\2\x11\0\3\x11\0"
                                 "\xff\xda\0\x0c\3\1\0\2\0\3\0\0\x3f\0";
    enter_scratch();
    write_file("p.jpg", HEADER, sizeof HEADER);
    const char *command = "generate " SHORT_JOB " --wav out/w";
    for (int i = 0; i < 6; i++)
        command = text("%s --image p.jpg 0 1 %d", command, _i ? 18 : 0);
    assert_outcome(run_within(900, command), 2,
                   text("reading the images needs %s GiB|Scale the --image files down", _i ? "1.4" : "1.1"));
}

static bool count_down(const Ltx2Progress *progress, void *calls_left) {
    return --*(int *)calls_left != 0;
}

static Ltx2Job job_with_three_images(void) {
    static Ltx2Image images[3];
    images[0] = images[1] = images[2] = (Ltx2Image){put_picture("a.png", 1), .strength = 1};
    Ltx2Job job = tiny_library_job();
    job.wav = scratch_path("a.wav");
    job.device = "cpu";
    job.images = images;
    job.image_count = 3;
    return job;
}

TEST(the_images_count_for_the_whole_run) {
    Ltx2Job job = job_with_three_images();
    Error error = {0};
    Plan plan;
    ck_assert(plan_open(&plan, &job, &error));
    ck_assert_int_eq(plan.image_bytes, 3 * plan.images->height * plan.images->width * 3);
    plan.image_bytes = host_available_bytes();
    check_plan(&plan, 1, &error);
    assert_refused(&error, "scale the --image files down");
    plan_close(&plan);
}

// x264 was measured to take 167 bytes a pixel, which at this size is 2.6 GiB.
TEST(the_encoder_counts, .unless = either(MISSING_FFMPEG, MISSING_OWN_ALLOCATOR)) {
    const char *job = "generate " SHORT_JOB " --width 4096 --height 4096 --num-frames 17 --chapter 1";
    enter_scratch();
    double without = number_after(" frames needs ", run_within(300, text("%s --wav out/w", job)));
    double with = number_after(" frames needs ", run_within(300, text("%s --output-path out/a.mp4", job)));
    ck_assert_double_eq_tol(with - without, 2.7, 0.15);
}

TEST(a_job_can_be_cancelled_between_images) {
    Ltx2Job job = job_with_three_images();
    int calls_left = 0;
    job.on_progress = count_down;
    job.context = &calls_left;
    Error error = {0};
    Plan plan;
    ck_assert(plan_open(&plan, &job, &error));
    plan_close(&plan);

    calls_left = -calls_left; // so that the last of those calls cancels
    plan_open(&plan, &job, &error);
    ck_assert(error.status == STATUS_CANCELLED && plan.images[1].rgb && !plan.images[2].rgb);
    plan_close(&plan);
}

// ---- Time

// No machine has the memory for this job, so it ends just after it has been announced.
static Outcome announce(const char *command, const char *flags) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    Outcome outcome = run_short(
        (Shortage){0}, text("%s --model synthetic:22b --prompt x --width 3840 --height 2176 --num-frames 961 --quiet "
                            "--chapter 8 --no-decode-tiles --report out/r %s",
                            command, flags));
    assert_outcome(outcome, 2, "GiB of memory");
    return outcome;
}

TEST(a_long_job_without_a_gpu_says_why_and_how_long, .runs = 2) {
    enter_scratch();
    Outcome outcome = announce("generate", _i ? "--threads 1" : "");
    assert_outcome(outcome, 2, "days on the CPU|rough estimate");
    ck_assert_ptr_eq(strstr(outcome.output, "ltx2: warning: running on the CPU, since "), outcome.output);
    ck_assert_ptr_null(strstr(strchr(outcome.output, '\n'), "running on the CPU"));
}

TEST(the_estimate_follows_the_work) {
    const cJSON *dry = report_of_job("--model synthetic:22b --prompt x --width 3840 --height 2176 --num-frames 961 "
                                     "--chapter 8 --no-decode-tiles --device dry");
    enter_scratch();
    double one = number_after("will take about ", announce("generate", "--threads 1"));
    ck_assert_double_eq_tol(one / ((double)counter(dry, "flops") / 60e9 / 86400), 1, 0.1);
    double ladder = number_after("will take about ", announce("ladder", "--threads 1 --rounds 2"));
    ck_assert_double_eq_tol(ladder / one, 8 * 3, 0.5);
    ck_assert_ptr_null(strstr(announce("generate", "--device cpu").output, "warning"));
}

TEST(a_log_gets_lines_of_progress, .unless = MISSING_OWN_ALLOCATOR) {
    enter_scratch();
    Shortage slow = {.setting = "SHORTAGE_HASTE=1"};
    Outcome outcome = run_short(slow, "generate " SHORT_JOB " --wav out/w >log 2>&1");
    must_run("grep -E -m1 '^ltx2: progress: stage2 +[0-9.]+%% after [0-9:]+  ETA [0-9:]+$' log && "
             "! grep -q \"$(printf '[\\r\\033]')\" log");
    ck_assert_int_eq(outcome.status, 0);
    ck_assert_str_eq(run_short(slow, "generate " SHORT_JOB " --wav out/w --quiet").output, "");
}
