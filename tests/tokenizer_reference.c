// The tokenizer against ids that the `tokenizers` library computed, for Gemma's real files and the oracle's tiny one.
#include <cJSON.h>
#include <stdlib.h>
#include <string.h>

#include "model/text_encoder.h"
#include "oracle_probe.h"
#include "runtime/numbers.h"

static const char *const GEMMAS[] = {"gemma4", "gemma3"};

static cJSON *read_cases(const char *relative) {
    char *json = read_file(reference_path(relative), NULL);
    cJSON *cases = cJSON_Parse(json);
    free(json);
    return cases;
}

static void assert_ids(const char *prompt, const int32_t *ids, int64_t count, const cJSON *expected) {
    ck_assert_msg(count == cJSON_GetArraySize(expected), "%d tokens for \"%.80s\"", (int)count, prompt);
    for (const cJSON *id = expected->child; id; id = id->next, ids++)
        ck_assert_msg(*ids == id->valueint, "%d in place of %d in \"%.80s\"", *ids, id->valueint, prompt);
}

static Tokenizer *load_released(const char *gemma) {
    const char *packed = reference_path(text("checkpoints/tokenizer/%s-tokenizer.json.xz", gemma));
    const char *path = scratch_path("tokenizer.json");
    ck_assert_int_eq(run_shell(text("xz -dc '%s' >'%s'", packed, path), NULL), 0);
    Error error = {0};
    int64_t bytes;
    char *json = read_file(path, &bytes);
    Tokenizer *tokenizer = tokenizer_load(json, bytes, path, &error);
    ASSERT_OK(&error);
    free(json);
    return tokenizer;
}

static Tokenizer *load_oracles(void) {
    Error error = {0};
    Checkpoint *gemma = open_oracle_model("text-encoder");
    Tokenizer *tokenizer = load_tokenizer(gemma, &error);
    ASSERT_OK(&error);
    checkpoint_close(gemma);
    return tokenizer;
}

START_TEST(released_tokenizers_give_the_known_answers) {
    Tokenizer *tokenizer = load_released(GEMMAS[_i]);
    cJSON *cases = read_cases("checkpoints/tokenizer/known-answers.json");
    ck_assert_int_eq(cJSON_GetArraySize(cases), 38);
    for (const cJSON *answer = cases->child; answer; answer = answer->next) {
        const char *input = cJSON_GetObjectItem(answer, "text")->valuestring;
        Error error = {0};
        int32_t ids[PROMPT_TOKENS];
        int64_t count = tokenizer_encode(tokenizer, input, (int64_t)strlen(input), ids, COUNT(ids), &error);
        ASSERT_OK(&error);
        assert_ids(input, ids, count, cJSON_GetObjectItem(answer, GEMMAS[_i]));
    }
    cJSON_Delete(cases);
    tokenizer_free(tokenizer);
}
END_TEST

START_TEST(prompts_match_the_official_pipeline) {
    in_each_version(_i);
    Tokenizer *tokenizer = load_oracles();
    cJSON *cases = read_cases(text("oracle/%s/cases/tokenizer.json", oracle_version));
    ck_assert_int_gt(cJSON_GetArraySize(cases), 0);
    for (const cJSON *answer = cases->child; answer; answer = answer->next) {
        const char *input = cJSON_GetObjectItem(answer, "text")->valuestring;
        Error error = {0};
        Prompt prompt;
        tokenize_prompt(tokenizer, input, &prompt, &error);
        ASSERT_OK(&error);
        assert_ids(input, prompt.ids, prompt.count, cJSON_GetObjectItem(answer, "ids"));
    }
    cJSON_Delete(cases);
    tokenizer_free(tokenizer);
}
END_TEST

SUITE(tokenizer_reference) {
    add_test_unless(missing_reference(), suite, released_tokenizers_give_the_known_answers, COUNT(GEMMAS));
    add_test_unless(missing_reference(), suite, prompts_match_the_official_pipeline, ORACLE_VERSIONS);
}
