// Settings that once made a loader allocate gigabytes, overflow or hang. Each is now refused by name.
#include "program.h"
#include "runtime/json.h"
#include "runtime/numbers.h"
#include "tests/fuzz/rehearsal.h"
#include "weights/synthetic.h"

// In a model whose tensors have the shapes that the changed settings call for.
static void assert_part_refused(CheckpointKind kind, bool diffusion, const char *object, const char *changes,
                                const char *words) {
    Error error = {0};
    Ltx2Job job = tiny_library_job();
    job.decoder = "diffusion";
    job.device = "dry";
    Plan plan;
    plan_open(&plan, &job, &error);
    Checkpoint *part = synthetic_open("tiny", kind, diffusion, &error);
    ASSERT_OK(&error);
    cJSON *settings = (cJSON *)json_at(part->metadata, object), *values = cJSON_Parse(changes);
    for (const cJSON *value = values->child; value; value = value->next)
        ck_assert(cJSON_ReplaceItemInObject(settings, value->string, cJSON_Duplicate(value, true)));
    rehearse_part(&plan, NULL, part, &error);
    assert_refused(&error, words);
    cJSON_Delete(values);
    checkpoint_close(part);
    plan_close(&plan);
}

START_TEST(a_diffusion_stage_of_a_million_blocks_is_refused_before_they_are_allocated) {
    assert_part_refused(PART_VIDEO_VAE, true, "config.vae.decoder", "{\"stage_depths\": [1, 524288, 1, 1, 2]}",
                        "is 524288, but it must be a whole number from 1 to 1024");
}
END_TEST

START_TEST(a_convolutional_level_of_a_million_blocks_is_refused_before_they_are_allocated) {
    assert_part_refused(PART_VIDEO_VAE, false, "config.vae",
                        "{\"decoder_blocks\": [[\"res_x\", {\"num_layers\": 1048576}], [\"compress_all\"], "
                        "[\"compress_all\"], [\"compress_all\"]]}",
                        "num_layers in its metadata is 1048576, but it must be a whole number from 1 to 1024");
}
END_TEST

START_TEST(upsampling_rates_whose_product_overflows_are_refused) {
    assert_part_refused(PART_AUDIO_VAE, false, "config.vocoder.vocoder",
                        "{\"upsample_rates\": [1024, 1024, 1024, 1024, 1024, 1024], "
                        "\"upsample_kernel_sizes\": [1024, 1024, 1024, 1024, 1024, 1024]}",
                        "steps that together are at most 1024");
}
END_TEST

START_TEST(a_vocoder_kernel_of_a_million_taps_is_refused) {
    assert_part_refused(PART_AUDIO_VAE, false, "config.vocoder.vocoder",
                        "{\"upsample_kernel_sizes\": [1048575, 4, 4, 4, 4, 4]}", "a whole number from 1 to 1024");
}
END_TEST

static void put_part(const char *name, const char *tensor, const char *key) {
    const char *version = "1";
    for (int depth = 0; depth < 100; depth++)
        version = text("{\"a\": %s}", version);
    cJSON *metadata = cJSON_CreateObject();
    json_add_string(metadata, key, text("{\"gemma_version\": %s}", version));
    json_add_string(metadata, "config", "{}");
    safetensors_write(scratch_path(name), &(StoredTensor){tensor, "U8", SHAPE(1), "", 1}, 1, metadata, &(Error){0});
    cJSON_Delete(metadata);
}

START_TEST(two_deeply_nested_gemma_versions_are_not_compared) {
    put_part("transformer", "model.diffusion_model.patchify_proj.bias", "gemma_source_checkpoint");
    put_part("gemma", "embed_tokens.weight", "gemma_config");
    assert_outcome(run_generate(TINY_JOB " --device dry --transformer-path '%s' --text-encoder-path '%s'",
                                scratch_path("transformer"), scratch_path("gemma")),
                   2, "were trained with different Gemma models");
}
END_TEST

SUITE(fuzz_findings) {
    add_test(suite, a_diffusion_stage_of_a_million_blocks_is_refused_before_they_are_allocated, 1);
    add_test(suite, a_convolutional_level_of_a_million_blocks_is_refused_before_they_are_allocated, 1);
    add_test(suite, upsampling_rates_whose_product_overflows_are_refused, 1);
    add_test(suite, a_vocoder_kernel_of_a_million_taps_is_refused, 1);
    add_test(suite, two_deeply_nested_gemma_versions_are_not_compared, 1);
}
