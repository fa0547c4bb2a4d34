// Chapter 6's route from a GPU's memory. FFmpeg's own CUDA code runs here on a stand-in for the driver, to which the
// cpu device's memory is a GPU's. Only the last test needs a card.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "chapters/06-nvenc/queue.h"
#include "gpu.h"
#include "program.h"
#include "runtime/numbers.h"
#include "sink.h"
#include "stand_in/driver.h"
#include "weights/config.h"

#if HAVE_FFMPEG
#include "media/ffmpeg.h"
#endif

// Once they are loaded, they are what anyone gets who asks for these names.
static StandIn *load_stand_in(void) {
    ltx2_take_ffmpeg_log();
    const char *program = program_path(), *folder = text("%.*s", (int)(strrchr(program, '/') - program), program);
    void *driver = dlopen(text("%s/stand-in/libcuda.so.1", folder), RTLD_NOW);
    ck_assert_msg(driver && dlopen(text("%s/stand-in/libnvidia-encode.so.1", folder), RTLD_NOW), "%s", dlerror());
    return dlsym(driver, "stand_in");
}

// NVENC is given only the first plane's address and pitch. It finds V and then U from those, each at half the pitch.
START_TEST(a_pooled_frame_is_laid_out_as_nvenc_reads_it) {
#if HAVE_FFMPEG
    enum { ROWS = 6, COLUMNS = 40, AREA = ROWS * COLUMNS };
    StandIn *stand_in = load_stand_in();
    uint8_t planes[2][AREA * 3 / 2], slot[AREA * 3 / 2];
    Random random = {1};
    Error error = {0};
    CudaFrames frames;
    ck_assert_msg(cuda_frames_open(&frames, ROWS, COLUMNS, &error), "%s", error.message);
    AVFrame *held[2]; // as by an encoder, while the slot that they came from is reused
    for (int i = 0; i < 2; i++) {
        for (int at = 0; at < COUNT(slot); at++)
            slot[at] = planes[i][at] = (uint8_t)random_between(&random, 0, 255);
        held[i] = cuda_frames_copy(&frames, slot, AV_PIX_FMT_CUDA, &error);
        ASSERT_OK(&error);
    }
    for (int i = 0; i < 2; i++) {
        int64_t pitch = held[i]->linesize[0];
        ck_assert_int_gt(pitch, COLUMNS);
        const uint8_t *y = held[i]->data[0], *v = y + ROWS * pitch, *u = v + ROWS / 2 * (pitch / 2);
        for (int64_t row = 0; row < ROWS; row++) {
            const uint8_t *our_u = planes[i] + AREA + row / 2 * (COLUMNS / 2), *our_v = our_u + AREA / 4;
            ck_assert_mem_eq(y + row * pitch, planes[i] + row * COLUMNS, COLUMNS);
            ck_assert_mem_eq(u + row / 2 * (pitch / 2), our_u, COLUMNS / 2);
            ck_assert_mem_eq(v + row / 2 * (pitch / 2), our_v, COLUMNS / 2);
        }
        av_frame_free(&held[i]);
    }
    cuda_frames_close(&frames);
    ck_assert(stand_in->bytes_to_host == 0 && stand_in->blocks == 0);
#else
    abort(); // it is skipped
#endif
}
END_TEST

// The reason is FFmpeg's own, from the point where it has accepted our options and our frames, and turns to the driver.
START_TEST(an_nvenc_that_will_not_open_is_found_before_the_work) {
    load_stand_in();
    Ltx2Job job = sink_job("nvenc");
    job.device = "cuda";
    job.encoder = "auto";
    ClipFormat format = {1, 256, 256, 24, .lossless = _i};
    Error error = {0};
    Recipe recipe = {.why_on_host = NULL};
    EncoderChoice choice = choose_encoder(&job, &recipe, format, &error);
    ASSERT_OK(&error);
    ck_assert_int_eq(choice.route, X264_FROM_HOST);
    ck_assert_msg(strstr(choice.reason, "NVENC would not open: Driver does not support"), "%s", choice.reason);

    job.encoder = "h264_nvenc";
    choose_encoder(&job, &recipe, format, &error);
    assert_refused(&error, "cannot work: NVENC would not open: Driver does not support");
}
END_TEST

// As if NVENC had opened when the plan was made.
static Delivery deliver_by(VideoRoute route, Ltx2Job job) {
    Plan plan;
    ck_assert(plan_open(&plan, &job, &(Error){0}));
    plan.encoder.route = route;
    Delivery delivery = feed_sink(&plan, -1);
    plan_close(&plan);
    return delivery;
}

typedef struct {
    StandIn *stand_in;
    bool cancels;
    pthread_t caller;
    double fraction;
    int calls_without_progress;
    const char *stalled_in;
} Watcher;

// The encoder is held at its first frame until the run can go no further.
static bool release_when_stalled(const Ltx2Progress *progress, void *context) {
    Watcher *watcher = context;
    ck_assert(pthread_equal(pthread_self(), watcher->caller));
    if (strcmp(progress->stage, "load") == 0)
        return true;
    watcher->calls_without_progress = progress->fraction > watcher->fraction ? 0 : watcher->calls_without_progress + 1;
    watcher->fraction = progress->fraction;
    if (watcher->stalled_in || watcher->calls_without_progress < 3)
        return true;
    watcher->stalled_in = progress->stage;
    watcher->stand_in->held = false;
    return !watcher->cancels;
}

static Delivery deliver_to_a_slow_encoder(Watcher *watcher) {
    watcher->stand_in = load_stand_in();
    watcher->stand_in->held = true;
    watcher->caller = pthread_self();
    Ltx2Job job = sink_job("nvenc");
    job.skip_frames_digest = true;
    job.on_progress = release_when_stalled;
    job.context = watcher;
    return deliver_by(NVENC_OR_X264, job);
}

START_TEST(a_full_queue_holds_the_decoder_back_and_libx264_takes_over) {
    Watcher watcher = {0};
    Delivery delivery = deliver_to_a_slow_encoder(&watcher);
    ASSERT_OK(&delivery.error);
    ck_assert_pstr_eq(watcher.stalled_in, "decode");
    ck_assert_int_eq(delivery.host_frame_bytes, 0);
    ck_assert_str_eq(delivery.encoder, "libx264");
    ck_assert_ptr_nonnull(strstr(delivery.reason, "NVENC would not open"));

    const char *decoded = decoded_digest(scratch_path("out/clip.mp4"));
    long copied = watcher.stand_in->bytes_to_host;
    ck_assert_int_eq(copied, SINK_FRAMES * SINK_SIDE * SINK_SIDE * 3 / 2);
    ck_assert_str_eq(deliver_by(NVENC_OR_X264, sink_job("eager")).digest, decoded);
    ck_assert_int_eq(watcher.stand_in->bytes_to_host, copied); // chapter 1 has no planes on the device to offer
}
END_TEST

START_TEST(a_run_can_be_cancelled_while_the_queue_is_full) {
    Delivery delivery = deliver_to_a_slow_encoder(&(Watcher){.cancels = true});
    ck_assert_int_eq(delivery.error.status, STATUS_CANCELLED);
    ck_assert_int_eq(delivery.frames_taken, QUEUE_FRAMES + 1);
    ck_assert_int_eq(count_entries(scratch_path("out")), 0);
}
END_TEST

START_TEST(a_late_failure_is_named_and_leaves_nothing) {
    load_stand_in()->fault = _i ? 700 : 0;
    Delivery delivery = deliver_by(_i ? NVENC_OR_X264 : NVENC_ONLY, sink_job("nvenc"));
    ck_assert_int_eq(delivery.error.status, STATUS_FAILED);
    ck_assert_msg(strstr(delivery.error.message, _i ? "error 700" : "NVENC would not open"), "%s",
                  delivery.error.message);
    ck_assert_int_eq(count_entries(scratch_path("out")), 0);
}
END_TEST

// On a card without NVENC, this tests the fallback.
START_TEST(a_real_card_writes_a_lossless_file) {
    const char *path = scratch_path("a.mp4");
    const cJSON *report = report_of_job(
        TINY_JOB " --device cuda --chapter 6 --width 320 --height 192 --num-frames 73 --lossless --output-path '%s'",
        path);
    ck_assert_str_eq(decoded_digest(path), json_at(report, "sha256.frames")->valuestring);
    ck_assert_ptr_nonnull(strstr(json_at(report, "encoder_reason")->valuestring, "NVENC"));
}
END_TEST

static const char *missing_nvenc(void) {
#if HAVE_FFMPEG
    return avcodec_find_encoder_by_name("h264_nvenc") ? NULL : "an FFmpeg with h264_nvenc";
#else
    return MISSING_FFMPEG;
#endif
}

SUITE(nvenc_gpu) {
    const char *missing = missing_nvenc();
    add_test_unless(missing, suite, a_pooled_frame_is_laid_out_as_nvenc_reads_it, 1);
    add_test_unless(missing, suite, an_nvenc_that_will_not_open_is_found_before_the_work, 2);
    add_test_unless(missing, suite, a_full_queue_holds_the_decoder_back_and_libx264_takes_over, 1);
    add_test_unless(missing, suite, a_run_can_be_cancelled_while_the_queue_is_full, 1);
    add_test_unless(missing, suite, a_late_failure_is_named_and_leaves_nothing, 2);
    add_test_unless(missing ? missing : missing_gpu(), suite, a_real_card_writes_a_lossless_file, 1);
}
