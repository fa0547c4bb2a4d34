// The tokenizer against ids that the `tokenizers` library computed, for Gemma's real files and the oracle's tiny one.
#include <cJSON.h>
#include <stdlib.h>
#include <string.h>

#include "model/text_encoder.h"
#include "oracle_probe.h"
#include "runtime/numbers.h"

static const char *const GEMMAS[] = {"gemma4", "gemma3"};

static void assert_ids(const char *prompt, const int32_t *ids, int64_t count, const cJSON *expected) {
    ck_assert_msg(count == cJSON_GetArraySize(expected), "%d tokens for \"%.80s\"", (int)count, prompt);
    for (const cJSON *id = expected->child; id; id = id->next, ids++)
        ck_assert_msg(*ids == id->valueint, "%d in place of %d in \"%.80s\"", *ids, id->valueint, prompt);
}

static Tokenizer *load_released(const char *gemma) {
    const char *packed = reference_path(text("checkpoints/tokenizer/%s-tokenizer.json.xz", gemma));
    const char *path = scratch_path("tokenizer.json");
    must_run("xz -dc '%s' >'%s'", packed, path);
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

TEST(released_tokenizers_give_the_known_answers, .runs = COUNT(GEMMAS), .unless = missing_reference()) {
    Tokenizer *tokenizer = load_released(GEMMAS[_i]);
    const cJSON *cases = read_json(reference_path("checkpoints/tokenizer/known-answers.json"));
    ck_assert_int_eq(cJSON_GetArraySize(cases), 38);
    for (const cJSON *answer = cases->child; answer; answer = answer->next) {
        const char *input = cJSON_GetObjectItem(answer, "text")->valuestring;
        Error error = {0};
        int32_t ids[PROMPT_TOKENS];
        int64_t count = tokenizer_encode(tokenizer, input, (int64_t)strlen(input), ids, COUNT(ids), &error);
        ASSERT_OK(&error);
        assert_ids(input, ids, count, cJSON_GetObjectItem(answer, GEMMAS[_i]));
    }
    tokenizer_free(tokenizer);
}

TEST(prompts_match_the_official_pipeline, .runs = ORACLE_VERSIONS, .unless = missing_reference()) {
    in_each_version(_i);
    Tokenizer *tokenizer = load_oracles();
    const cJSON *cases = read_json(reference_path(text("oracle/%s/cases/tokenizer.json", oracle_version)));
    ck_assert_int_gt(cJSON_GetArraySize(cases), 0);
    for (const cJSON *answer = cases->child; answer; answer = answer->next) {
        const char *input = cJSON_GetObjectItem(answer, "text")->valuestring;
        Error error = {0};
        Prompt prompt;
        tokenize_prompt(tokenizer, input, &prompt, &error);
        ASSERT_OK(&error);
        assert_ids(input, prompt.ids, prompt.count, cJSON_GetObjectItem(answer, "ids"));
    }
    tokenizer_free(tokenizer);
}
