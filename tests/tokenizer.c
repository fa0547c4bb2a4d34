// The tokenizer on a vocabulary small enough to work by hand, so these tests need no reference data.
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "model/tokenizer.h"
#include "runtime/numbers.h"

// A byte's id is its value, so a character outside the vocabulary reads as itself in the tables below.
enum { A = 256, B, SPACE, AA, AB, BA, BB, AAB, ABAB, SPACE_A, A_SPACE, PIECES_END, BOS = PIECES_END, TAG, LONG_TAG };
static const char *const SPELLINGS[] = {"a", "b", "▁", "aa", "ab", "ba", "bb", "aab", "abab", "▁a", "a▁"};
static const int32_t MERGES[][3] = {{A, B, AB},   {A, A, AA}, {AB, AB, ABAB},      {SPACE, A, SPACE_A}, {B, A, BA},
                                    {A, AB, AAB}, {B, B, BB}, {A, SPACE, A_SPACE}, {AA, B, AAB}};

static const char *tokenizer_json(int merge_count) {
    const char *vocabulary = "", *merges = "";
    for (int id = 0; id < PIECES_END; id++)
        vocabulary = text("%s, \"%s\": %d", vocabulary, id < A ? text("<0x%02X>", id) : SPELLINGS[id - A], id);
    for (int i = 0; i < merge_count; i++)
        merges = text("%s, [\"%s\", \"%s\"]", merges, SPELLINGS[MERGES[i][0] - A], SPELLINGS[MERGES[i][1] - A]);
    return text("{\"added_tokens\": [{\"id\": %d, \"content\": \"<bos>\", \"lstrip\": false},"
                " {\"id\": %d, \"content\": \"<t>\"}, {\"id\": %d, \"content\": \"<t> a\"}],"
                " \"normalizer\": {\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": \"▁\"},"
                " \"model\": {\"type\": \"BPE\", \"byte_fallback\": true, \"vocab\": {%s}, \"merges\": [%s]}}",
                BOS, TAG, LONG_TAG, vocabulary + 1, *merges ? merges + 1 : "");
}

static Tokenizer *load(int merge_count) {
    Error error = {0};
    const char *json = tokenizer_json(merge_count);
    Tokenizer *tokenizer = tokenizer_load(text("%sjunk", json), (int64_t)strlen(json), "tiny", &error);
    ASSERT_OK(&error);
    return tokenizer;
}

// Returns whether the prompt was accepted.
static bool tokenize(const char *input, Prompt *prompt, Error *error) {
    Tokenizer *tokenizer = load(COUNT(MERGES));
    bool accepted = tokenize_prompt(tokenizer, input, prompt, error);
    tokenizer_free(tokenizer);
    return accepted;
}

static char *run_of(char character, int64_t count) {
    return memset(lasting(calloc(1, (size_t)count + 1)), character, (size_t)count);
}

static const struct {
    const char *text;
    int32_t ids[8]; // up to the first 0
} PROMPTS[] = {
    {"", {BOS}},
    {"baab", {BOS, BA, AB}},                           // by rank, not from the left
    {"aaa", {BOS, AA, A}},                             // equal ranks go from the left
    {"a ab", {BOS, A_SPACE, AB}},                      // merges cross words
    {"b▁a", {BOS, B, SPACE_A}},                        // the mark itself is a space
    {"xé", {BOS, 'x', 0xc3, 0xa9}},                    // byte fallback
    {"a<t>b", {BOS, A, TAG, B}},                       // nothing merges across an added token
    {"<t> ab", {BOS, LONG_TAG, B}},                    // the longest one wins, and sees raw spaces
    {"<t", {BOS, '<', 't'}},                           // half of one is plain text
    {" <bos>a<bos>", {BOS, A, BOS}},                   // a leading BOS is not doubled
    {"\x1c\t\xc2\x85\u00a0a\u2028\u3000\n", {BOS, A}}, // Python strips all of these
    {"a\u200b", {BOS, A, 0xe2, 0x80, 0x8b}},           // but not a zero-width space
    {"\ufeff a", {BOS, A}},                            // a byte-order mark goes
    {"a\ufeff", {BOS, A, 0xef, 0xbb, 0xbf}},           // only from the front
    {"a\r\nb\r\n", {BOS, A, '\r', '\n', B}},           // an inner CR stays, as it does officially
};

TEST(prompts_give_the_ids_worked_by_hand, .runs = COUNT(PROMPTS)) {
    Error error = {0};
    Prompt prompt;
    ck_assert(tokenize(PROMPTS[_i].text, &prompt, &error));
    int count = 0;
    for (; PROMPTS[_i].ids[count]; count++)
        ck_assert_int_eq(prompt.ids[count], PROMPTS[_i].ids[count]);
    ck_assert_int_eq(prompt.count, count);
    ck_assert_int_eq(prompt.dropped, 0);
}

// The definition of byte-pair encoding: make the best merge at its leftmost place, and start again.
static int merge_slowly(int32_t *ids, int count, int merge_count) {
    for (int rank = 0; rank < merge_count; rank++) {
        int at = 0;
        while (at + 1 < count && (ids[at] != MERGES[rank][0] || ids[at + 1] != MERGES[rank][1]))
            at++;
        if (at + 1 < count) {
            ids[at] = MERGES[rank][2];
            memmove(ids + at + 1, ids + at + 2, (size_t)(count - at - 2) * sizeof *ids);
            return merge_slowly(ids, count - 1, merge_count);
        }
    }
    return count;
}

TEST(random_texts_agree_with_the_definition, .runs = COUNT(MERGES) + 1) {
    enum { LONGEST = 200 };
    static const char LETTERS[] = "aaabb x";
    static const int32_t LETTER_IDS[] = {A, A, A, B, B, SPACE, 'x'};
    Tokenizer *tokenizer = load(_i); // with no merges at first, and one more each time
    Random random = {(uint64_t)_i};
    for (int trial = 0; trial < 200; trial++) {
        char input[LONGEST];
        int32_t want[LONGEST] = {0}, got[LONGEST];
        int bytes = (int)random_between(&random, 0, LONGEST);
        for (int i = 0; i < bytes; i++) {
            int64_t letter = random_between(&random, 0, COUNT(LETTER_IDS) - 1);
            input[i] = LETTERS[letter];
            want[i] = LETTER_IDS[letter];
        }
        Error error = {0};
        int count = merge_slowly(want, bytes, _i);
        ck_assert_int_eq(tokenizer_encode(tokenizer, input, bytes, got, LONGEST, &error), count);
        ck_assert_mem_eq(got, want, (size_t)count * sizeof *got);
    }
    tokenizer_free(tokenizer);
}

TEST(a_long_prompt_is_cut_and_the_loss_counted, .runs = 3) {
    int64_t pairs = (int64_t[]){PROMPT_TOKENS - 1, PROMPT_TOKENS, MAX_PROMPT_BYTES / 2}[_i];
    char *input = run_of('a', 2 * pairs);
    Error error = {0};
    Prompt prompt;
    ck_assert(tokenize(input, &prompt, &error));
    ck_assert_int_eq(prompt.count, PROMPT_TOKENS);
    ck_assert_int_eq(prompt.ids[PROMPT_TOKENS - 1], AA);
    ck_assert_int_eq(prompt.dropped, 1 + pairs - PROMPT_TOKENS);
}

TEST(a_prompt_over_the_limit_is_refused) {
    char *input = run_of('a', MAX_PROMPT_BYTES + 1);
    Error error = {0};
    Prompt prompt;
    ck_assert(!tokenize(input, &prompt, &error));
    assert_refused(&error, text("%d bytes", MAX_PROMPT_BYTES + 1));
}

// Latin-1, a lone continuation, a cut character, an overlong form, a surrogate, and a code point beyond Unicode.
static const char *const NOT_UTF8[] = {"\xe9t", "\x80", "\xe2\x96", "\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80"};

TEST(bad_utf8_is_refused_with_its_place, .runs = COUNT(NOT_UTF8)) {
    Error error = {0};
    Prompt prompt;
    ck_assert(!tokenize(text("  é%s", NOT_UTF8[_i]), &prompt, &error));
    assert_refused(&error, text("0x%02X at offset 4", (uint8_t)NOT_UTF8[_i][0]));
}

static const struct {
    const char *find, *replacement, *cause;
} DAMAGE[] = {
    {"\"BPE\"", "\"Unigram\"", "not Gemma's: its \"type\""},
    {"\"byte_fallback\": true", "\"byte_fallback\": false", "not Gemma's: its \"byte_fallback\""},
    {"\"Replace\"", "\"NFC\"", "not Gemma's: its \"normalizer\""},
    {"\"model\"", "\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"model\"", "not Gemma's: its \"pre_tokenizer\""},
    {"\"lstrip\": false", "\"lstrip\": true", "not Gemma's: its \"lstrip\""},
    {"]]}}", "]]", "stops being JSON at byte"},
    {"\"model\"", "\"other\"", "no vocabulary"},
    {"\"merges\"", "\"other\"", "no list of merges"},
    {"<bos>", "<s>", "lacks <bos>"},
    {"<0x7F>", "other", "lacks <0x7F>"},
    {"\"abab\"", "\"other\"", "lacks abab"},
    {"[\"a\", \"b\"]", "[\"a\", \"z\"]", "lacks z"},
    {"[\"a\", \"b\"]", "[\"a\"]", "not a pair"},
    {"\"a\": 256", "\"a\": -1", "no valid id for a"},
    {"\"a\": 256", "\"a\": 1e12", "no valid id for a"},
    {"\"<t>\"", "\"\"", "spelling is empty"},
};

TEST(a_foreign_or_damaged_file_is_refused_by_cause, .runs = COUNT(DAMAGE)) {
    const char *json = tokenizer_json(COUNT(MERGES)), *place = strstr(json, DAMAGE[_i].find);
    ck_assert_ptr_nonnull(place);
    json = text("%.*s%s%s", (int)(place - json), json, DAMAGE[_i].replacement, place + strlen(DAMAGE[_i].find));
    Error error = {0};
    ck_assert_ptr_null(tokenizer_load(json, (int64_t)strlen(json), "tiny.json", &error));
    assert_refused(&error, "tiny.json: ");
    assert_refused(&error, DAMAGE[_i].cause);
}

TEST(a_file_with_a_random_byte_changed_is_refused_or_works) {
    char *json = strdup(tokenizer_json(COUNT(MERGES)));
    int64_t bytes = (int64_t)strlen(json);
    Random random = {1};
    for (int trial = 0; trial < 2000; trial++) {
        char *victim = json + random_between(&random, 0, bytes - 1), original = *victim;
        *victim = (char)random_between(&random, 0, 255);
        Error error = {0};
        Prompt prompt;
        Tokenizer *tokenizer = tokenizer_load(json, bytes, "tiny", &error);
        if (tokenizer)
            ck_assert(tokenize_prompt(tokenizer, "abab <t>é<t> a", &prompt, &error));
        else
            assert_refused(&error, "tiny: ");
        tokenizer_free(tokenizer);
        *victim = original;
    }
    free(json);
}
