// The whole pipeline, through the command line, against the official code's runs.
#include "oracle.h"
#include "runtime/numbers.h"

static const char *const CASES[] = {"distilled", "distilled_diffusion_decoder", "distilled_image", "distilled_guide"};
static const char *const GUIDED_CASES[] = {"one_stage_image", "one_stage", "two_stage", "two_stage_hq"};

// In chapter 1, and then in the default chapter.
START_TEST(pipeline_matches) {
    OracleCase oracle = open_case(reference_path("oracle/2.5"), CASES[_i / 2 % COUNT(CASES)]);
    assert_pipeline_matches(&oracle, _i % 2 ? BF16 : F32,
                            _i / 2 < COUNT(CASES) ? "--device cpu --chapter 1" : "--device cpu");
    close_case(&oracle);
}
END_TEST

// The first two runs have each version and each precision.
START_TEST(guided_pipeline_matches) {
    OracleCase oracle = open_case(reference_path("oracle/2.5"), GUIDED_CASES[_i / 2]);
    assert_pipeline_matches(&oracle, _i % 2 ? BF16 : F32, "--device cpu --chapter 1");
    close_case(&oracle);
}
END_TEST

START_TEST(earlier_versions_match) {
    OracleCase oracle =
        open_case(reference_path(_i % 4 == 0 || _i % 4 == 3 ? "oracle/2.0" : "oracle/2.3"), "distilled");
    assert_pipeline_matches(&oracle, _i % 2 ? BF16 : F32,
                            _i < 4 ? "--device cpu --chapter 1" : "--device cpu --chapter 8");
    close_case(&oracle);
}
END_TEST

SUITE(oracle_pipelines) {
    add_slow_test(missing_reference(), suite, pipeline_matches, 2 * COUNT(CASES), 4 * COUNT(CASES));
    add_slow_test(missing_reference(), suite, guided_pipeline_matches, 1, 2 * COUNT(GUIDED_CASES));
    add_slow_test(missing_reference(), suite, earlier_versions_match, 2, 8);
}
