// The public header, used as another program would use it.
#include <string.h>
#include <sys/stat.h>

#include "ltx2.h"
#include "media.h"
#include "program.h"

typedef struct {
    enum { NEVER, AT_ONCE, WHILE_WRITING } cancel;
    int calls, warnings;
    double fraction;
} Listener;

static bool on_progress(const Ltx2Progress *progress, void *context) {
    Listener *listener = context;
    ck_assert(progress->fraction >= listener->fraction && progress->fraction <= 1);
    listener->fraction = progress->fraction;
    listener->calls++;
    bool writes = progress->writing && count_entries(scratch_path("")) > 0;
    return listener->cancel == NEVER || (listener->cancel == WHILE_WRITING && !writes);
}

static void on_warning(const char *message, void *context) {
    ((Listener *)context)->warnings++;
}

static Ltx2Job tiny_job(Listener *listener) {
    Ltx2Job job = tiny_library_job();
    job.wav = scratch_path("a.wav");
    job.on_progress = on_progress;
    job.on_warning = on_warning;
    job.context = listener;
    return job;
}

TEST(a_job_reports_progress_and_can_be_repeated) {
    Listener listener = {0};
    Ltx2Job job = tiny_job(&listener);
    Ltx2Report first, second;
    ck_assert_int_eq(ltx2_generate(&job, &first, NULL), LTX2_OK);
    ck_assert_double_eq_tol(listener.fraction, 1, 1e-9);
    ck_assert(listener.calls >= 9 && listener.warnings == 0 && file_exists(job.wav));

    job.on_progress = NULL;
    job.guide_attention = 0.5; // there is no guide
    ck_assert_int_eq(ltx2_generate(&job, &second, NULL), LTX2_OK);
    ck_assert_int_eq(listener.warnings, 1);
    ck_assert_int_eq(strlen(first.frames_sha256), 64);
    ck_assert_str_eq(first.frames_sha256, second.frames_sha256);
}

TEST(a_cancelled_job_leaves_nothing, .runs = 2) {
    Listener listener = {.cancel = _i ? WHILE_WRITING : AT_ONCE};
    Ltx2Job job = tiny_job(&listener);
    ck_assert_int_eq(ltx2_generate(&job, NULL, NULL), LTX2_CANCELLED);
    ck_assert_int_eq(count_entries(scratch_path("")), 0);
    ck_assert(_i ? listener.fraction > 0.5 : listener.calls == 1);
}

typedef struct {
    int64_t frames, samples;
} Received;

static bool on_sound(const Ltx2Sound *sound, void *context) {
    ck_assert(((Received *)context)->frames == 0 && sound->rate == 48000);
    ((Received *)context)->samples = sound->count;
    return true;
}

static bool on_frame(const Ltx2Frame *frame, void *context) {
    ck_assert_int_eq(frame->index, ((Received *)context)->frames++);
    Image file = read_image(scratch_path(text("frames/frame_%05d.png", (int)frame->index)));
    ck_assert(frame->width == file.width && frame->height == file.height);
    ck_assert_mem_eq(frame->rgb, file.rgb, (size_t)(file.width * file.height * 3));
    return true;
}

TEST(frames_come_in_memory_as_they_would_in_files, .runs = 2) {
    Ltx2Job job = tiny_library_job();
    job.width = 128;
    job.chapter = _i ? "nvenc" : "eager"; // each has its own way out
    job.frames_dir = scratch_path("frames");
    ck_assert_int_eq(ltx2_generate(&job, NULL, NULL), LTX2_OK);
    Received received = {0};
    job.frames_dir = NULL;
    job.on_sound = on_sound;
    job.on_frame = on_frame;
    job.context = &received;
    ck_assert_int_eq(ltx2_generate(&job, NULL, NULL), LTX2_OK);
    ck_assert(received.frames == job.num_frames && received.samples > 10000);
}

// ---- --prompts

static Outcome run_prompts(const char *bytes, int count, const char *outputs) {
    write_file(scratch_path("prompts.txt"), bytes, count);
    const char *job = "generate --model synthetic:tiny --width 64 --height 64 --num-frames 1 --prompts prompts.txt";
    return run_command("cd '%s' && '%s' %s %s", scratch_path(""), built_path("ltx2"), job, outputs);
}

#define BYTES(literal) literal, sizeof(literal) - 1

TEST(each_line_gives_the_clip_of_its_own_prompt, .runs = 3) {
    static const struct {
        const char *bytes;
        int count;
    } FILES[] = {{BYTES("a\n\n\xc3\xa9\n")},
                 {BYTES("\xef\xbb\xbf"
                        "a\r\n \xc2\xa0\r\n\xef\xbb\xbf\xc3\xa9\r\n\x1a")},
                 {BYTES("\xff\xfe"
                        "a\0\r\0\r\0\xe9\0")}};
    assert_outcome(run_prompts(FILES[_i].bytes, FILES[_i].count, "--report {n}.json"), 0, "Line 1: |Line 3: ");
    ck_assert_int_eq(count_entries(scratch_path("")), 4); // with the prompts and the log
    cJSON *third = read_json(scratch_path("3.json"));
    ck_assert_str_eq(cJSON_GetStringValue(cJSON_GetObjectItem(third, "prompt")), "\xc3\xa9");
    ck_assert_str_eq(digests_of(third), digests_of(report_of_job(TINY_JOB " --num-frames 1 --prompt \xc3\xa9")));
    ck_assert_ptr_nonnull(strstr(read_text(scratch_path("1.json")), "\t\"a\","));
}

TEST(a_bad_list_of_prompts_is_refused_before_any_clip) {
    assert_outcome(run_prompts(BYTES("a\nb"), "--wav a.wav"), 2, "--wav a.wav|Put {n} in its name");
    assert_outcome(run_prompts(BYTES("a\nb"), "--wav /dev/shm/ltx2-test.wav"), 2, "Put {n} in its name");
    assert_outcome(run_prompts(BYTES("\n \n"), "--wav {n}.wav"), 2, "has no prompt");
    assert_outcome(run_prompts(BYTES("a\n\xe9t\xe9"), "--wav {n}.wav"), 2, "Save it as UTF-8");
    assert_outcome(run_prompts(BYTES("a"), "--dump prompts.txt"), 2, "would overwrite the file of --prompts");
    assert_outcome(run_prompts(BYTES("a"), "--wav a.wav --prompt b"), 2, "both give the prompt");
    ck_assert_int_eq(mkdir(scratch_path("1"), 0777), 0);
    assert_outcome(run_prompts(BYTES("a\nb"), "--wav {n}/a.wav"), 2, "2/a.wav");
    ck_assert(count_entries(scratch_path("")) == 3 && count_entries(scratch_path("1")) == 0);
}

TEST(errors_are_returned) {
    Ltx2Job job = ltx2_default_job();
    Ltx2Error error;
    Ltx2Checkpoint checkpoint;
    ck_assert_int_eq(ltx2_generate(&job, NULL, &error), LTX2_REFUSED);
    ck_assert_ptr_nonnull(strstr(error.message, "prompt"));
    ck_assert_int_eq(ltx2_inspect("absent.safetensors", &checkpoint, &error), LTX2_REFUSED);
    ck_assert_ptr_nonnull(strstr(error.message, "absent.safetensors"));
}
