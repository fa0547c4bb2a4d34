// An engine: what it keeps from job to job, and that no job's clip depends on the jobs before it.
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu.h"
#include "media.h"
#include "model_files.h"
#include "program.h"
#include "setup/engine.h"

static const char *digests_in(const Ltx2Report *report) {
    return text("%s %s %s", report->latents_sha256, report->frames_sha256, report->audio_sha256);
}

static Ltx2Job small_job(const char *device) {
    Ltx2Job job = tiny_library_job();
    job.device = device;
    job.num_frames = 1;
    job.wav = "/dev/null";
    return job;
}

static Ltx2Report run_on(Ltx2Engine *engine, Ltx2Job job) {
    Ltx2Report report;
    Ltx2Error error;
    job.engine = engine;
    ck_assert_msg(ltx2_generate(&job, &report, &error) == LTX2_OK, "%s", error.message);
    return report;
}

// Opening the emulator again would empty the engine, so the fresh run is another process's.
static const char *fresh_digests(Ltx2Job job) {
    put_text_file("digests", "none");
    fflush(NULL);
    if (fork() == 0) {
        Ltx2Report report = run_on(NULL, job);
        put_text_file("digests", digests_in(&report));
        _exit(0);
    }
    int status;
    ck_assert(wait(&status) > 0 && status == 0);
    return read_text(scratch_path("digests"));
}

static Ltx2Report assert_as_if_fresh(Ltx2Engine *engine, Ltx2Job job) {
    Ltx2Report report = run_on(engine, job);
    ck_assert_str_eq(digests_in(&report), fresh_digests(job));
    return report;
}

// ---- What it keeps

static Ltx2Job in_two_stages(Ltx2Job job) {
    job.pipeline = "two-stage"; // which merges the distilled LoRA between its stages
    job.cfg_form = "velocity";
    job.num_inference_steps = 2;
    return job;
}

TEST(a_second_job_uploads_next_to_nothing_and_captures_no_graph, .runs = 3, .quick = 1,
     .unless = missing_time_for_emulated_clips()) {
    Ltx2Engine *engine = ltx2_engine_open();
    Ltx2Job job = _i == 1 ? in_two_stages(small_job("emu")) : small_job("emu");
    job.chapter = _i == 2 ? "int8-weights" : NULL;
    Ltx2Report first = run_on(engine, job);
    Ltx2Job too_large = job;
    too_large.engine = engine;
    too_large.width = too_large.height = 4096;
    too_large.num_frames = 241;
    too_large.chapter = "4";
    too_large.no_decode_tiles = true;
    ck_assert_int_eq(ltx2_generate(&too_large, NULL, NULL), LTX2_REFUSED); // and costs the engine nothing
    job.prompt = "A hare, and so a longer prompt.";
    job.seed++;
    Ltx2Report second = assert_as_if_fresh(engine, job);
    ck_assert_int_lt(second.counters.uploaded_bytes, first.counters.uploaded_bytes / 20);
    ck_assert_int_eq(first.graphs_built, 2);
    ck_assert_int_eq(second.graphs_built, 0);
    ltx2_engine_close(engine);
}

TEST(the_last_prompt_is_not_encoded_again) {
    Ltx2Engine *engine = ltx2_engine_open();
    Ltx2Job job = small_job("cpu");
    job.num_frames = 0;
    job.min_seconds = 0.3;
    job.max_seconds = 0.8;
    Ltx2Report first = run_on(engine, job), second = run_on(engine, job);
    ck_assert(first.stages[1].launches > 0 && second.stages[1].launches == 0);
    ck_assert_str_eq(digests_in(&second), digests_in(&first));
    ltx2_engine_close(engine);
}

TEST(a_hundred_jobs_do_not_grow_it, .slow = true) {
    Ltx2Engine *engine = ltx2_engine_open();
    Ltx2Job job = small_job("cpu");
    job.model = "pocket";
    int64_t held = 0, heap = 0, files = 0;
    for (int i = 0; i < 100; i++) {
        job.prompt = i % 2 ? "a red ball" : "a blue square rising";
        job.seed = (uint64_t)i;
        run_on(engine, job);
        if (i == 9) {
            held = store_bytes(engine->store) + engine->arena_bytes;
            heap = (int64_t)mallinfo2().uordblks;
            files = count_entries("/proc/self/fd");
        }
    }
    ck_assert_int_eq(store_bytes(engine->store) + engine->arena_bytes, held);
    ck_assert_int_le((int64_t)mallinfo2().uordblks, heap + 65536);
    ck_assert_int_eq(count_entries("/proc/self/fd"), files);
    ltx2_engine_close(engine);
}

// ---- What it notices

// One pair, for a layer of synthetic:tiny and of the pocket model. A PEFT setting gives its gain.
static const char *put_lora(float value, int alpha) {
    put_text_file("adapter_config.json", text("{\"r\": 1, \"lora_alpha\": %d}", alpha));
    const char *name = "adapter_model.safetensors", *layer = "base_model.model.transformer_blocks.0.attn1.to_v";
    return value != 0 ? put_pair(name, layer, 128, value, NULL) : scratch_path(name);
}

// On the emulator a LoRA is merged into the kept weights, so those must be loaded again.
TEST(a_changed_lora_is_noticed, .runs = 2, .quick = 1, .unless = missing_time_for_emulated_clips(), .but_first = 1) {
    Ltx2Engine *engine = ltx2_engine_open();
    Ltx2Job job = small_job(_i ? "emu" : "cpu");
    Ltx2Lora lora = {.path = put_lora(0.1f, 1)};
    job.loras = &lora;
    job.lora_count = 1;
    int64_t all = run_on(engine, job).counters.uploaded_bytes;
    for (int change = 0; change < 5; change++) {
        if (change == 1)
            put_lora(0.2f, 1);
        if (change == 2)
            put_lora(0, 2); // only its settings
        lora.strength = (Ltx2Scale){change >= 3, 0.5};
        job.lora_count = change < 4;
        ck_assert_int_lt(assert_as_if_fresh(engine, job).counters.uploaded_bytes, _i ? all / 20 : all + 1);
    }
    ltx2_engine_close(engine);
}

TEST(a_checkpoint_that_was_written_over_is_noticed, .runs = 2) {
    must_run("cp -r pocket/weights '%s'", scratch_path("model"));
    Ltx2Engine *engine = ltx2_engine_open();
    Ltx2Job job = small_job("cpu");
    job.model = scratch_path("model");
    job.chapter = "int8-weights"; // whose weights are the engine's own, and not the file's pages
    Ltx2Report before = run_on(engine, job);
    const char *overwrite = "f=$(echo '%s'/*%s*); dd if=$f of=$f bs=2000 skip=60 seek=100 count=100 conv=notrunc";
    must_run(overwrite, job.model, _i ? "gemma" : "transformer");
    ck_assert_str_ne(fresh_digests(job), digests_in(&before));
    assert_as_if_fresh(engine, job);
    ltx2_engine_close(engine);
}

static bool stop_at_random(const Ltx2Progress *progress, void *random) {
    return progress->fraction == 0 || random_between(random, 0, 2) > 0;
}

// Each job differs in something from the last, may find little memory, and may follow one that was cancelled.
TEST(no_clip_depends_on_the_jobs_before_it, .runs = 4, .quick = 2, .unless = missing_time_for_emulated_clips(),
     .but_first = 3) {
    Random random = {(uint64_t)_i};
    Ltx2Engine *engine = ltx2_engine_open();
    Ltx2Lora lora = {.path = put_lora(0.1f, 1)};
    for (int i = 0; i < 8; i++) {
        Ltx2Job job = small_job(_i % 4 == 3 ? "emu" : "cpu");
        job = random_between(&random, 0, 2) ? job : in_two_stages(job);
        job.prompt = random_between(&random, 0, 1) ? "A fox." : "A hare.";
        job.chapter = (const char *[]){"1", "9", "9", "10"}[random_between(&random, 0, 3)];
        job.precision = random_between(&random, 0, 3) ? "bf16" : "f32";
        job.width = 64 * random_between(&random, 1, 2);
        job.loras = &lora;
        job.lora_count = (int)random_between(&random, 0, 1);
        Ltx2Job cancelled = job;
        cancelled.engine = engine;
        cancelled.on_progress = stop_at_random;
        cancelled.context = &(Random){random.state};
        if (random_between(&random, 0, 1))
            ck_assert_int_ne(ltx2_generate(&cancelled, NULL, NULL), LTX2_FAILED);
        assert_as_if_fresh(engine, job);
    }
    ltx2_engine_close(engine);
}

static const WeightStore *cramped;
static int64_t card_bytes;

static int64_t little_room(Device *device) {
    return card_bytes - store_bytes(cramped);
}

TEST(with_little_room_it_keeps_the_most_useful, .slow = true, .unless = missing_time_for_emulated_clips()) {
    Ltx2Engine *engine = ltx2_engine_open();
    Ltx2Job job = small_job("emu");
    int64_t all = run_on(engine, job).counters.uploaded_bytes, kept = store_bytes(engine->store);
    engine->devices.device->available_bytes = little_room;
    job.prompt = "A hare.";
    cramped = engine->store;
    card_bytes = kept + engine->arena_bytes - 1000;
    int64_t again = assert_as_if_fresh(engine, job).counters.uploaded_bytes;
    ck_assert(store_bytes(engine->store) < kept && again > all / 20 && again < all / 2); // Gemma has gone
    ltx2_engine_close(engine);
}

// ---- Threads

static void *run_in_thread(void *job) {
    static _Thread_local Ltx2Report report;
    return ltx2_generate(job, &report, NULL) == LTX2_OK ? strdup(report.frames_sha256) : NULL;
}

TEST(two_threads_may_generate_at_once, .runs = 2, .quick = 1, .unless = missing_time_for_emulated_clips(),
     .but_first = 1) {
    Ltx2Job job = small_job(_i ? "emu" : "cpu");
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, run_in_thread, &job), 0);
    void *digests[2];
    for (int i = 0; i < 2; i++)
        ck_assert(pthread_join(threads[i], &digests[i]) == 0 && digests[i]);
    Ltx2Report alone = run_on(NULL, job);
    for (int i = 0; i < 2; i++) {
        ck_assert_str_eq(digests[i], alone.frames_sha256);
        free(digests[i]);
    }
}

static bool use_it_again(const Ltx2Sound *sound, void *job) {
    Ltx2Error error;
    ck_assert_int_eq(ltx2_generate(job, NULL, &error), LTX2_REFUSED);
    ck_assert_ptr_nonnull(strstr(error.message, "running another job"));
    return false;
}

TEST(but_not_on_one_engine) {
    Ltx2Job job = small_job("cpu");
    job.engine = ltx2_engine_open();
    job.on_sound = use_it_again;
    job.context = &job;
    ck_assert_int_eq(ltx2_generate(&job, NULL, NULL), LTX2_CANCELLED);
    ltx2_engine_close(job.engine);
}
