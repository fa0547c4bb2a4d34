// The public header, used as another program would use it.
#include <string.h>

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

START_TEST(a_job_reports_progress_and_can_be_repeated) {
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
END_TEST

START_TEST(a_cancelled_job_leaves_nothing) {
    Listener listener = {.cancel = _i ? WHILE_WRITING : AT_ONCE};
    Ltx2Job job = tiny_job(&listener);
    ck_assert_int_eq(ltx2_generate(&job, NULL, NULL), LTX2_CANCELLED);
    ck_assert_int_eq(count_entries(scratch_path("")), 0);
    ck_assert(_i ? listener.fraction > 0.5 : listener.calls == 1);
}
END_TEST

START_TEST(errors_are_returned) {
    Ltx2Job job = ltx2_default_job();
    Ltx2Error error;
    Ltx2Checkpoint checkpoint;
    ck_assert_int_eq(ltx2_generate(&job, NULL, &error), LTX2_REFUSED);
    ck_assert_ptr_nonnull(strstr(error.message, "prompt"));
    ck_assert_int_eq(ltx2_inspect("absent.safetensors", &checkpoint, &error), LTX2_REFUSED);
    ck_assert_ptr_nonnull(strstr(error.message, "absent.safetensors"));
}
END_TEST

SUITE(library) {
    add_test(suite, a_job_reports_progress_and_can_be_repeated, 1);
    add_test(suite, a_cancelled_job_leaves_nothing, 2);
    add_test(suite, errors_are_returned, 1);
}
