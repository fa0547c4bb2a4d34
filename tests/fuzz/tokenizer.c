// The input is a tokenizer.json, a NUL, and a prompt to encode with it.
#include <stdio.h>
#include <stdlib.h>

#include "model/tokenizer_tables.h"
#include "runtime/json.h"
#include "tests/fuzz/fuzz.h"

// ---- Reading

static void check_ids(const int32_t *ids, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        REQUIRE(ids[i] >= 0);
}

// Each buffer is on the heap and no larger than it must be, so that the sanitizer sees one byte too many.
static char *exact_copy(const char *bytes, int64_t size) {
    return memcpy(malloc((size_t)larger(size, 1)), bytes, (size_t)size);
}

static void encode_text(const Tokenizer *tokenizer, const char *bytes, int64_t size, Error *error) {
    char *text = exact_copy(bytes, size);
    int64_t count = tokenizer_encode(tokenizer, text, size, NULL, 0, error);
    REQUIRE(count <= 3 * size && (count > 0) == (size > 0 && !failed(error)));
    int32_t *ids = malloc((size_t)larger(count, 1) * sizeof *ids);
    REQUIRE(tokenizer_encode(tokenizer, text, size, ids, count, error) == count);
    check_ids(ids, count);
    free(ids);
    free(text);
}

static void encode_prompt(const Tokenizer *tokenizer, const char *bytes, int64_t size, Error *error) {
    char *text = strndup(bytes, (size_t)size);
    Prompt prompt;
    if (!failed(error) && tokenize_prompt(tokenizer, text, &prompt, error)) {
        REQUIRE(prompt.count >= 1 && prompt.count <= PROMPT_TOKENS && prompt.ids[0] == tokenizer->bos);
        REQUIRE(prompt.dropped == 0 || prompt.count == PROMPT_TOKENS);
        check_ids(prompt.ids, prompt.count);
    }
    free(text);
}

static Status read_input(const char *bytes, int64_t size) {
    Error error = {0};
    int64_t json_size = (int64_t)strnlen(bytes, (size_t)size), start = smaller(json_size + 1, size);
    char *json = exact_copy(bytes, json_size);
    Tokenizer *tokenizer = tokenizer_load(json, json_size, "tokenizer.json", &error);
    free(json);
    REQUIRE((tokenizer == NULL) == failed(&error));
    if (tokenizer) {
        encode_text(tokenizer, bytes + start, size - start, &error);
        encode_prompt(tokenizer, bytes + start, size - start, &error);
    }
    tokenizer_free(tokenizer);
    return verdict(&error);
}

// ---- Inputs

// clang-format off
#define JSON(...) #__VA_ARGS__
static const char SMALL_GEMMA[] = JSON({
    "added_tokens": [{"id": 2, "content": "<bos>", "lstrip": false}, {"id": 20, "content": "\n\n"},
                     {"id": 21, "content": "\n\n\n", "normalized": false}],
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    "post_processor": {"single": [{"SpecialToken": {"id": "<bos>"}}]},
    "model": {"type": "BPE", "byte_fallback": true, "dropout": null,
              "vocab": {"<bos>": 2, "a": 4, "b": 5, "▁": 6, "é": 7, "aa": 8, "ab": 9, "▁a": 10, "aaaa": 11, "▁ab": 12,
                        "<0x63><0x63>": 13},
              "merges": [["a", "b"], ["a", "a"], ["▁", "a"], ["aa", "aa"], ["▁", "ab"], ["<0x63>", "<0x63>"]]}});
// clang-format on

static bool seed(int index, Input *input) {
    static const char *const PROMPTS[] = {"<bos>ab aaaaa\n\n\nccc é", "\xEF\xBB\xBF a\xC2\xA0\xF0\x9F\xA6\x8A\t", "",
                                          "a b"};
    if (index >= COUNT(PROMPTS))
        return false;
    cJSON *root = cJSON_Parse(SMALL_GEMMA), *pieces = cJSON_GetObjectItem(cJSON_GetObjectItem(root, "model"), "vocab");
    for (int byte = 0; byte < 256; byte++) {
        char piece[8];
        snprintf(piece, sizeof piece, "<0x%02X>", byte);
        cJSON_AddNumberToObject(pieces, piece, 32 + byte);
    }
    if (index != 1) // Gemma 4 has none
        cJSON_DeleteItemFromObject(root, "post_processor");
    if (index == 3) { // without its mark, a space takes three bytes' tokens
        cJSON_DeleteItemFromObject(pieces, SPACE_MARK);
        cJSON_ReplaceItemInObject(cJSON_GetObjectItem(root, "model"), "merges", cJSON_CreateArray());
    }
    input->size = 0;
    append_json(input, root);
    append_bytes(input, "", 1);
    append_bytes(input, PROMPTS[index], (int64_t)strlen(PROMPTS[index]));
    for (int i = 0; !*PROMPTS[index] && i <= PROMPT_TOKENS; i++) // one that is too long
        append_bytes(input, "b", 1);
    cJSON_Delete(root);
    return true;
}

static void mutate(Input *input, Mutator *mutator) {
    int64_t json_size = (int64_t)strnlen(input->bytes, (size_t)input->size), start = json_size + 1;
    if (start < input->size && below(mutator, 2)) {
        uint8_t *prompt = (uint8_t *)input->bytes + start;
        input->size = start + (int64_t)mutator->change_bytes(prompt, (size_t)(input->size - start),
                                                             (size_t)(MAX_INPUT_BYTES - start));
        return;
    }
    cJSON *root = json_parse(input->bytes, json_size, NULL, &(Error){0});
    Input changed = {.size = 0};
    if (root)
        mutate_json(root, mutator);
    if (append_json(&changed, root) && append_bytes(&changed, input->bytes + json_size, input->size - json_size))
        *input = changed;
    cJSON_Delete(root);
}

static const char *const WORDS[] = {
    // clang-format off
    "pre_tokenizer", "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix", "single_word", "rstrip",
    "<bos>", "<0x00>", "<0xE2>", "a", "b", "aa", "ab", "ba", "cc", " ", "\n", SPACE_MARK, "\xC3", "\xC3\xA9", "\xE2\x80\xA8",
    "\xE3\x80\x80", "\xEF\xBB\xBF", "\xED\xA0\x80", "\xF4\x8F\xBF\xBF", "\\u0000", "\\uD800", NULL
    // clang-format on
};

const FuzzTarget tokenizer_target = {read_input, seed, mutate, WORDS};
