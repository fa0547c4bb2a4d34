// Parity with the official code, provable in a bare clone: tests/parity holds what that code computes from
// synthetic:tiny. docs/parity.md says how to make those results again.
#include <libgen.h>
#include <stdlib.h>

#include "oracle.h"
#include "runtime/numbers.h"
#include "weights/config.h"

static const char *const CASES[] = {"conv_tiles_with_images", "diffusion_with_predicted_length"};
static const char *const GUIDED_CASES[] = {"two_stage_with_skipped_steps", "hq_with_images"};

START_TEST(synthetic_model_matches_the_official_code) {
    OracleCase oracle = open_case("tests/parity", CASES[_i / 2]);
    assert_pipeline_matches(&oracle, _i % 2 ? BF16 : F32, "--model synthetic:tiny");
    close_case(&oracle);
}
END_TEST

START_TEST(so_it_does_with_guidance) {
    OracleCase oracle = open_case("tests/parity", GUIDED_CASES[_i % 2]);
    assert_pipeline_matches(&oracle, _i / 2 ? BF16 : F32, "--model synthetic:tiny --device cpu --chapter 8");
    close_case(&oracle);
}
END_TEST

static int write_synthetic(const char *folder, const char **output) {
    char *program = (char *)text("%s", program_path());
    return run_shell(text("%s/write-synthetic tiny %s", dirname(program), folder), output);
}

// The job uses every part, the video encoder and the duration head included.
static const char *digests_of(const char *model, const char *decoder) {
    const char *path = scratch_path("report.json"), *output;
    const char *command = text("%s generate --model %s --decoder %s --prompt fox --width 64 --height 64 "
                               "--auto-duration 0.1 0.2 --frame-rate 60 --image tests/parity/picture.png 0 1 0 "
                               "--report %s",
                               program_path(), model, decoder, path);
    ck_assert_msg(run_shell(command, &output) == 0, "%s", output);
    char *json = read_file(path, NULL), *printed;
    cJSON *report = cJSON_Parse(json);
    ck_assert_ptr_nonnull(printed = cJSON_PrintUnformatted(json_at(report, "sha256")));
    const char *digests = text("%s", printed);
    cJSON_free(printed);
    cJSON_Delete(report);
    free(json);
    return digests;
}

// The official code read the files, and the test above reads none, so the two must be one model.
START_TEST(written_files_are_the_same_model) {
    const char *folder = scratch_path("model"), *decoder = _i ? "diffusion" : "conv", *output;
    ck_assert_msg(write_synthetic(folder, &output) == 0, "%s", output);
    ck_assert_str_eq(digests_of(folder, decoder), digests_of("synthetic:tiny", decoder));
}
END_TEST

START_TEST(released_files_are_never_overwritten) {
    const char *path = scratch_path("ltx-2.5-22b-distilled-transformer-bf16.safetensors"), *output;
    write_file(path, "real", 4);
    ck_assert_int_ne(write_synthetic(scratch_path("."), &output), 0);
    ck_assert_ptr_nonnull(strstr(output, "exists"));
    char *kept = read_file(path, NULL);
    ck_assert_str_eq(kept, "real");
    free(kept);
}
END_TEST

SUITE(parity) {
    add_test(suite, synthetic_model_matches_the_official_code, 2 * COUNT(CASES));
    add_slow_test(NULL, suite, so_it_does_with_guidance, COUNT(GUIDED_CASES), 2 * COUNT(GUIDED_CASES));
    add_test(suite, written_files_are_the_same_model, 2);
    add_test(suite, released_files_are_never_overwritten, 1);
}
