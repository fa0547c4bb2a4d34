// The whole pipeline on the CUDA device: against the official code's runs, and at sizes too large to compute here.
#include <stdlib.h>

#include "fp8_files.h"
#include "gpu.h"
#include "oracle.h"
#include "pipelines/stages.h"
#include "program.h"
#include "weights/config.h"

// ---- Parity

typedef struct {
    const char *name;
    Dtype precision;
    const char *card; // for the emulator
} Case;

// `make test` takes the first few, which have each decoder and each precision.
enum { QUICK_CASES = 2 };
static const Case ORACLE_CASES[] = {
    {"distilled_diffusion_decoder", BF16, "sm_80"},
    {"distilled", F32, "sm_75"},
    {"distilled_diffusion_decoder", F32, "sm_75"},
    {"distilled", BF16, "sm_89"},
    {"distilled_image", F32, "sm_80"},
    {"distilled_image", BF16, "sm_90"},
    {"distilled_guide", F32, "sm_90"},
    {"distilled_guide", BF16, "sm_120"},
};

// The distilled case of each earlier version.
static const struct {
    const char *folder;
    Case run;
} EARLIER_CASES[] = {
    {"oracle/2.0", {"distilled", BF16, "sm_90"}},
    {"oracle/2.0", {"distilled", F32, "sm_75"}},
    {"oracle/2.3", {"distilled", BF16, "sm_89"}},
    {"oracle/2.3", {"distilled", F32, "sm_80"}},
};

// The last two are in the repository.
enum { GUIDED_ORACLE_CASES = 8 };
static const Case GUIDED_CASES[] = {
    {"one_stage_image", BF16, "sm_89"},
    {"one_stage_image", F32, "sm_80"},
    {"one_stage", F32, "sm_75"},
    {"one_stage", BF16, "sm_80"},
    {"two_stage", F32, "sm_80"},
    {"two_stage", BF16, "sm_90"},
    {"two_stage_hq", F32, "sm_90"},
    {"two_stage_hq", BF16, "sm_89"},
    {"two_stage_with_skipped_steps", BF16, "sm_90"},
    {"hq_with_images", F32, "sm_75"},
};

// These are in the repository, so they need no reference data.
static const Case SYNTHETIC_CASES[] = {
    {"conv_tiles_with_images", BF16, "sm_80"},
    {"diffusion_with_predicted_length", F32, "sm_75"},
    {"conv_tiles_with_images", F32, "sm_75"},
    {"diffusion_with_predicted_length", BF16, "sm_80"},
};

static int64_t tensor_core_launches(const cJSON *report, const char *op) {
    int64_t launches = 0;
    const cJSON *kernel;
    cJSON_ArrayForEach(kernel, json_at(report, "kernels")) {
        if (strncmp(kernel->string, op, strlen(op)) == 0 && cJSON_IsTrue(json_at(kernel, "tensor_cores")))
            launches += json_at(kernel, "launches")->valueint;
    }
    return launches;
}

static void assert_case_matches(const char *folder, Case run, const char *flags, bool has_tensor_cores) {
    OracleCase oracle = open_case(folder, run.name);
    const char *path = scratch_path("report.json");
    assert_pipeline_matches(&oracle, run.precision, text("%s --report '%s'", flags, path));
    close_case(&oracle);

    char *json = read_file(path, NULL);
    cJSON *report = cJSON_Parse(json);
    ck_assert_int_gt(cJSON_GetArraySize(json_at(report, "kernels")), 10);
    const char *const ops[] = {"linear", "convolution", "attention", "neighbourhood"};
    for (int i = 0; i < COUNT(ops); i++) {
        bool due = has_tensor_cores && run.precision == BF16 && (i < 3 || strstr(run.name, "diffusion"));
        ck_assert_msg(!due || tensor_core_launches(report, ops[i]) > 0, "no %s ran on tensor cores", ops[i]);
        ck_assert(run.precision == BF16 || tensor_core_launches(report, ops[i]) == 0);
    }
    cJSON_Delete(report);
    free(json);
}

static bool card_has_tensor_cores(void) {
    Rig rig = cuda_rig();
    bool has = as_gpu(rig.device)->capability >= BF16_TENSOR_CORE_CAPABILITY;
    close_rig(rig);
    return has;
}

START_TEST(emu_matches_the_oracle) {
    Case run = ORACLE_CASES[_i];
    assert_case_matches(reference_path("oracle/2.5"), run, text("--device emu --kernels %s", run.card), true);
}
END_TEST

START_TEST(emu_matches_the_earlier_versions) {
    Case run = EARLIER_CASES[_i].run;
    assert_case_matches(reference_path(EARLIER_CASES[_i].folder), run,
                        text("--chapter 8 --device emu --kernels %s", run.card), true);
}
END_TEST

START_TEST(emu_matches_on_the_synthetic_model) {
    Case run = SYNTHETIC_CASES[_i];
    assert_case_matches("tests/parity", run, text("--model synthetic:tiny --device emu --kernels %s", run.card), true);
}
END_TEST

START_TEST(cuda_matches_the_oracle) {
    assert_case_matches(reference_path("oracle/2.5"), ORACLE_CASES[_i], "--device cuda", card_has_tensor_cores());
}
END_TEST

START_TEST(cuda_matches_the_earlier_versions) {
    assert_case_matches(reference_path(EARLIER_CASES[_i].folder), EARLIER_CASES[_i].run, "--chapter 8 --device cuda",
                        card_has_tensor_cores());
}
END_TEST

// The official results for LTX-2.0 are in the reference data alone, so without that the CPU stands in for them.
static void assert_19b_agrees_with_the_cpu(const char *device) {
    static const char *const RESULTS[] = {"out.video_latent", "out.frames", "out.waveform"};
    Error error = {0};
    Safetensors dumps[2];
    for (int i = 0; i < 2; i++) {
        const char *path = scratch_path(text("dump%d.safetensors", i));
        assert_outcome(run_generate(TINY_JOB " --model synthetic:19b-tiny --precision f32 --device %s --dump '%s'",
                                    i ? device : "cpu", path),
                       0, "");
        safetensors_open(&dumps[i], path, &error);
    }
    ASSERT_OK(&error);
    for (int i = 0; i < COUNT(RESULTS); i++) {
        Values want = stored_values(&dumps[0], RESULTS[i]), got = stored_values(&dumps[1], RESULTS[i]);
        ck_assert_int_eq(got.count, want.count);
        ck_assert_double_le(relative_error(got.values, want.values, want.count, i == 1 ? 0.5f : 0), PIPELINE_LIMIT);
    }
    safetensors_close(&dumps[0]);
    safetensors_close(&dumps[1]);
}

START_TEST(emu_agrees_with_the_cpu_on_the_19b) {
    assert_19b_agrees_with_the_cpu("emu");
}
END_TEST

START_TEST(cuda_agrees_with_the_cpu_on_the_19b) {
    assert_19b_agrees_with_the_cpu("cuda");
}
END_TEST

START_TEST(cuda_runs_fp8_files) {
    assert_fp8_gives_the_same_clip("cuda", _i);
}
END_TEST

START_TEST(cuda_matches_on_the_synthetic_model) {
    assert_case_matches("tests/parity", SYNTHETIC_CASES[_i], "--model synthetic:tiny --device cuda",
                        card_has_tensor_cores());
}
END_TEST

static void assert_guided_case_matches(int index, const char *device, bool has_tensor_cores) {
    bool is_committed = index >= GUIDED_ORACLE_CASES;
    assert_case_matches(is_committed ? "tests/parity" : reference_path("oracle/2.5"), GUIDED_CASES[index],
                        text("--chapter 8 %s %s", device, is_committed ? "--model synthetic:tiny" : ""),
                        has_tensor_cores);
}

START_TEST(emu_matches_with_guidance) {
    assert_guided_case_matches(_i, text("--device emu --kernels %s", GUIDED_CASES[_i].card), true);
}
END_TEST

START_TEST(cuda_matches_with_guidance) {
    assert_guided_case_matches(_i, "--device cuda", card_has_tensor_cores());
}
END_TEST

START_TEST(cuda_matches_with_guidance_on_the_synthetic_model) {
    assert_guided_case_matches(GUIDED_ORACLE_CASES + _i, "--device cuda", card_has_tensor_cores());
}
END_TEST

// ---- Full size

static const Grid CLIPS[] = {{{241, 1088, 1920}}, {{97, 832, 1216}}, {{481, 1088, 1920}}}; // the last is 20 s
static const int CARDS[] = {90, 75, 89};                                                   // 227, 64 and 99 KiB a block

// Every launch of the released shapes goes through the emulator's checks, and none is run.
START_TEST(every_launch_at_full_size_is_legal) {
    int clip = _i % 3, decoder = _i / 3 % 2, capability = CARDS[(_i + _i / 3 + _i / 6) % 3];
    Ltx2Image guide = {put_picture("last.png", 1), CLIPS[clip].frames - 1, 0.7, 0};
    Ltx2Job job = ltx2_default_job();
    job.model = _i < 18 ? "synthetic:22b" : "synthetic:19b";
    job.prompt = "A fox.";
    job.device = "dry";
    job.decoder = decoder || _i >= 18 ? "conv" : "diffusion";
    job.precision = capability == 75 ? "f32" : "bf16";
    job.num_frames = CLIPS[clip].frames;
    job.height = CLIPS[clip].height;
    job.width = CLIPS[clip].width;
    job.chapter = _i < 12 ? "8" : "9";
    job.no_decode_tiles = _i / 6 == 1;
    job.decode_chunk = _i < 12 ? 0 : 8;
    job.images = &guide;
    job.image_count = 1;
    job.guide_attention = 0.7;
    job.with = _i >= 9 ? (const char *[]){"int8-weights", NULL} : NULL; // once on each card

    Error error = {0};
    Plan plan;
    plan_open(&plan, &job, &error);
    Device *emu = emu_open((EmuOptions){.capability = capability, .checks_only = true}, &error);
    ASSERT_OK(&error);
    Run run;
    run_open(&run, &plan, emu, job.num_frames, &error);
    run_phase(&run, encode_prompt, (int64_t)1 << 42);
    run_phase(&run, make_clip, (int64_t)1 << 42);
    ASSERT_OK(&error);

    int64_t checked = 0, launched = 0;
    for (const KernelUse *use = emu->kernels; use < emu->kernels + emu->kernel_count; use++)
        checked += use->launches;
    for (Stage stage = 0; stage < STAGES; stage++)
        launched += run.counters[stage].launches;
    ck_assert(launched > 10000 && checked >= launched);
    run_close(&run);
    emu->close(emu);
    plan_close(&plan);
}
END_TEST

// ---- Choosing a device

static Outcome without_a_card(const char *flags) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    return run_generate("--model synthetic:tiny --prompt 'A fox.' --decoder conv --width 64 --height 64 --num-frames 1 "
                        "--wav '%s' %s",
                        scratch_path("a.wav"), flags);
}

START_TEST(without_a_card_the_default_is_the_cpu) {
    assert_outcome(without_a_card(""), 0, "warning: running on the CPU, since |cpu, bf16");
    ck_assert_ptr_null(strstr(without_a_card("--device cpu").output, "warning"));
    assert_outcome(without_a_card("--device cuda"), 2, "--device cuda cannot be used, since |--device cpu");
}
END_TEST

START_TEST(the_program_needs_no_cuda_library_to_start) {
    const char *libraries;
    ck_assert_int_eq(run_shell(text("readelf --dynamic '%s' | grep NEEDED", program_path()), &libraries), 0);
    ck_assert_msg(!strstr(libraries, "libcu") && !strstr(libraries, "libnv"), "%s", libraries);
}
END_TEST

START_TEST(a_job_too_large_for_the_card_is_refused) {
    assert_outcome(run_generate("--device emu --model synthetic:22b --prompt x --width 3840 --height 2176 "
                                "--num-frames 961 --no-decode-tiles --wav '%s'",
                                scratch_path("a.wav")),
                   2, "GiB of memory, and the GPU has|--device cpu");
}
END_TEST

SUITE(emu_pipelines) {
    add_slow_test(missing_time_for_emulated_clips(), suite, emu_matches_on_the_synthetic_model, QUICK_CASES,
                  COUNT(SYNTHETIC_CASES));
    add_slow_test(missing_time_for_emulated_clips(), suite, emu_agrees_with_the_cpu_on_the_19b, 0, 1);
}

SUITE(emu_oracle) {
    const char *missing = missing_reference() ? missing_reference() : missing_time_for_emulated_clips();
    add_slow_test(missing, suite, emu_matches_the_oracle, QUICK_CASES, COUNT(ORACLE_CASES));
    add_slow_test(missing, suite, emu_matches_the_earlier_versions, 0, COUNT(EARLIER_CASES));
}

SUITE(emu_guided_oracle) {
    add_slow_test(missing_reference(), suite, emu_matches_with_guidance, 0, GUIDED_ORACLE_CASES);
}

SUITE(cuda_pipelines) {
    const char *missing = missing_gpu();
    add_test_unless(missing, suite, cuda_matches_with_guidance_on_the_synthetic_model,
                    COUNT(GUIDED_CASES) - GUIDED_ORACLE_CASES);
    add_test_unless(missing ? missing : missing_reference(), suite, cuda_matches_with_guidance, GUIDED_ORACLE_CASES);
    add_test_unless(missing, suite, cuda_matches_on_the_synthetic_model, COUNT(SYNTHETIC_CASES));
    add_test_unless(missing ? missing : missing_reference(), suite, cuda_matches_the_oracle, COUNT(ORACLE_CASES));
    add_test_unless(missing ? missing : missing_reference(), suite, cuda_matches_the_earlier_versions,
                    COUNT(EARLIER_CASES));
    add_test_unless(missing, suite, cuda_runs_fp8_files, 2);
    add_test_unless(missing, suite, cuda_agrees_with_the_cpu_on_the_19b, 1);
}

SUITE(gpu_jobs) {
    add_test(suite, every_launch_at_full_size_is_legal, 19);
    add_test(suite, without_a_card_the_default_is_the_cpu, 1);
    add_test(suite, the_program_needs_no_cuda_library_to_start, 1);
    add_test(suite, a_job_too_large_for_the_card_is_refused, 1);
}
