// Parity with the official code, provable in a bare clone: tests/parity holds what that code computes from
// synthetic:tiny. docs/parity.md says how to make those results again.

#include "oracle.h"
#include "program.h"
#include "runtime/numbers.h"

static const char *const CASES[] = {"conv_tiles_with_images", "diffusion_with_predicted_length"};
static const char *const GUIDED_CASES[] = {"two_stage_with_skipped_steps", "hq_with_images"};

TEST(synthetic_model_matches_the_official_code, .runs = 2 * COUNT(CASES)) {
    assert_pipeline_matches("tests/parity", CASES[_i / 2], _i % 2 ? BF16 : F32, "--model synthetic:tiny");
}

TEST(so_it_does_with_guidance, .runs = 2 * COUNT(GUIDED_CASES), .quick = COUNT(GUIDED_CASES)) {
    assert_pipeline_matches("tests/parity", GUIDED_CASES[_i % 2], _i / 2 ? BF16 : F32,
                            "--model synthetic:tiny --device cpu --chapter 8");
}

static Outcome write_synthetic(const char *folder) {
    return run_command("'%s' tiny '%s'", built_path("write-synthetic"), folder);
}

// The job uses every part, the video encoder and the duration head included.
static const char *digests_from(const char *model, const char *decoder) {
    return digests_of(
        report_of_job("--model %s --decoder %s --prompt fox --width 64 --height 64 --auto-duration 0.1 0.2 "
                      "--frame-rate 60 --image tests/parity/picture.png 0 1 0",
                      model, decoder));
}

// The official code read the files, and the test above reads none, so the two must be one model.
TEST(written_files_are_the_same_model, .runs = 2) {
    const char *folder = scratch_path("model"), *decoder = _i ? "diffusion" : "conv";
    assert_outcome(write_synthetic(folder), 0, "");
    ck_assert_str_eq(digests_from(folder, decoder), digests_from("synthetic:tiny", decoder));
}

TEST(released_files_are_never_overwritten) {
    const char *path = scratch_path("ltx-2.5-22b-distilled-transformer-bf16.safetensors");
    write_string(path, "real");
    Outcome outcome = write_synthetic(scratch_path("."));
    ck_assert(outcome.status != 0 && strstr(outcome.output, "exists"));
    ck_assert_str_eq(read_text(path), "real");
}
