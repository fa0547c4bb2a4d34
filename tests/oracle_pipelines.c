// The whole pipeline, through the command line, against the official code's runs.
#include "oracle.h"
#include "runtime/numbers.h"

static const char *const CASES[] = {"distilled", "distilled_diffusion_decoder", "distilled_image", "distilled_guide"};
static const char *const GUIDED_CASES[] = {"one_stage_image", "one_stage", "two_stage", "two_stage_hq"};

// In chapter 1, and then in the default chapter.
TEST(pipeline_matches, .runs = 4 * COUNT(CASES), .quick = 2 * COUNT(CASES), .unless = missing_reference()) {
    assert_pipeline_matches(reference_path("oracle/2.5"), CASES[_i / 2 % COUNT(CASES)], _i % 2 ? BF16 : F32,
                            _i / 2 < COUNT(CASES) ? "--device cpu --chapter 1" : "--device cpu");
}

TEST(guided_pipeline_matches, .runs = 2 * COUNT(GUIDED_CASES), .quick = 1, .unless = missing_reference()) {
    assert_pipeline_matches(reference_path("oracle/2.5"), GUIDED_CASES[_i / 2], _i % 2 ? BF16 : F32,
                            "--device cpu --chapter 1");
}

// The first two runs have each version and each precision.
TEST(earlier_versions_match, .runs = 8, .quick = 2, .unless = missing_reference()) {
    assert_pipeline_matches(reference_path(_i % 4 == 0 || _i % 4 == 3 ? "oracle/2.0" : "oracle/2.3"), "distilled",
                            _i % 2 ? BF16 : F32, _i < 4 ? "--device cpu --chapter 1" : "--device cpu --chapter 8");
}
