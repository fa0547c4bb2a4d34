// Reads a tokenizer.json into hash tables. That format can describe many kinds of tokenizer and we run only Gemma's,
// so a setting that would change the ids is refused rather than ignored.
#include <stdio.h>
#include <stdlib.h>

#include "model/tokenizer_tables.h"
#include "runtime/json.h"

typedef struct {
    Tokenizer *tokenizer;
    char *next_spelling;
    const char *source;
    Error *error;
} Loader;

typedef struct {
    const char *name, *json;
} Setting;

// Gemma's settings, at each level of the file. One that a file leaves out is taken to agree.
static const Setting FILE_SETTINGS[] = {
    {"normalizer", "{\"type\": \"Replace\", \"pattern\": {\"String\": \" \"}, \"content\": \"" SPACE_MARK "\"}"},
    {"pre_tokenizer", "{\"type\": \"Split\", \"pattern\": {\"String\": \" \"}, \"behavior\": \"MergedWithPrevious\", "
                      "\"invert\": false}"},
    {0},
};
static const Setting MODEL_SETTINGS[] = {
    {"type", "\"BPE\""},
    {"byte_fallback", "true"},
    {"ignore_merges", "false"},
    {"dropout", "null"},
    {"continuing_subword_prefix", "null"},
    {"end_of_word_suffix", "null"},
    {0},
};
static const Setting ADDED_TOKEN_SETTINGS[] = {
    {"single_word", "false"}, {"lstrip", "false"}, {"rstrip", "false"}, {"normalized", "false"}, {0},
};

static const cJSON *member(const cJSON *object, const char *name) {
    return cJSON_GetObjectItemCaseSensitive(object, name);
}

static bool broken(Loader *loader, const char *cause, const char *subject) {
    return refuse(loader->error, "%s: the tokenizer is damaged: %s %s. Download the file again", loader->source, cause,
                  subject);
}

static bool check_settings(Loader *loader, const cJSON *object, const Setting *settings) {
    for (const Setting *setting = settings; setting->name; setting++) {
        const cJSON *found = member(object, setting->name);
        if (found && !json_equals(found, setting->json, loader->error))
            return refuse(loader->error,
                          "%s: the tokenizer is not Gemma's: its \"%s\" is not %s. Use the text encoder that was "
                          "released with LTX-2",
                          loader->source, setting->name, setting->json);
    }
    return true;
}

static bool make_table(Loader *loader, Table *table, int64_t entries) {
    int64_t slots = 1;
    while (slots < 2 * entries)
        slots *= 2;
    *table = (Table){allocate(loader->error, slots * (int64_t)sizeof(Slot)), (uint64_t)slots - 1};
    return table->slots != NULL;
}

static bool add_spelling(Loader *loader, Table table, const char *spelling, const cJSON *id) {
    size_t bytes = spelling ? strlen(spelling) : 0;
    if (bytes == 0 || bytes > MAX_PIECE_BYTES)
        return broken(loader, "a token's spelling is", bytes ? "too long" : "empty");
    if (!cJSON_IsNumber(id) || id->valueint < 0 || id->valueint != id->valuedouble)
        return broken(loader, "there is no valid id for", spelling);
    const char *key = memcpy(loader->next_spelling, spelling, bytes);
    loader->next_spelling += bytes;
    *slot_for(table, key, (int64_t)bytes) = (Slot){key, (int32_t)bytes, id->valueint};
    return true;
}

static int32_t required_piece(Loader *loader, const char *spelling) {
    int32_t id = look_up(loader->tokenizer->pieces, spelling, (int64_t)strlen(spelling));
    if (id == ABSENT)
        broken(loader, "its vocabulary lacks", spelling);
    return id;
}

static bool read_vocabulary(Loader *loader, const cJSON *vocabulary) {
    Tokenizer *tokenizer = loader->tokenizer;
    if (!cJSON_IsObject(vocabulary))
        return broken(loader, "it has no", "vocabulary");
    if (!make_table(loader, &tokenizer->pieces, cJSON_GetArraySize(vocabulary)))
        return false;
    for (const cJSON *piece = vocabulary->child; piece; piece = piece->next)
        if (!add_spelling(loader, tokenizer->pieces, piece->string, piece))
            return false;
    for (int byte = 0; byte < 256; byte++) {
        char spelling[sizeof "<0xFF>"];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        tokenizer->byte_ids[byte] = required_piece(loader, spelling);
    }
    return !failed(loader->error);
}

// A merge is ["left", "right"], and its result is the piece spelt "leftright".
static bool read_merge(Loader *loader, const cJSON *entry, Merge *merge) {
    const char *left = cJSON_GetStringValue(cJSON_GetArrayItem(entry, 0));
    const char *right = cJSON_GetStringValue(cJSON_GetArrayItem(entry, 1));
    if (!left || !right || cJSON_GetArraySize(entry) != 2)
        return broken(loader, "a merge is not", "a pair of pieces");
    merge->pair[0] = required_piece(loader, left);
    merge->pair[1] = required_piece(loader, right);
    if (failed(loader->error))
        return false;
    char joined[2 * MAX_PIECE_BYTES + 1];
    stpcpy(stpcpy(joined, left), right);
    merge->result = required_piece(loader, joined);
    return merge->result != ABSENT;
}

static bool read_merges(Loader *loader, const cJSON *merges) {
    Tokenizer *tokenizer = loader->tokenizer;
    if (!cJSON_IsArray(merges))
        return broken(loader, "it has no", "list of merges");
    int64_t count = cJSON_GetArraySize(merges);
    tokenizer->merges = allocate(loader->error, count * (int64_t)sizeof(Merge));
    if (!tokenizer->merges || !make_table(loader, &tokenizer->ranks, count))
        return false;
    int32_t rank = 0;
    for (const cJSON *entry = merges->child; entry; entry = entry->next, rank++) {
        Merge *merge = &tokenizer->merges[rank];
        if (!read_merge(loader, entry, merge))
            return false;
        *slot_for(tokenizer->ranks, merge->pair, sizeof merge->pair) = (Slot){merge->pair, sizeof merge->pair, rank};
    }
    return true;
}

static bool read_added_tokens(Loader *loader, const cJSON *tokens) {
    Tokenizer *tokenizer = loader->tokenizer;
    if (!make_table(loader, &tokenizer->added, cJSON_GetArraySize(tokens)))
        return false;
    for (const cJSON *token = tokens ? tokens->child : NULL; token; token = token->next) {
        const char *spelling = cJSON_GetStringValue(member(token, "content"));
        if (!check_settings(loader, token, ADDED_TOKEN_SETTINGS) ||
            !add_spelling(loader, tokenizer->added, spelling, member(token, "id")))
            return false;
        uint8_t *longest = &tokenizer->longest_added[(uint8_t)spelling[0]];
        *longest = (uint8_t)larger(*longest, (int64_t)strlen(spelling));
    }
    return true;
}

// Gemma 4's file does not say which token starts a text, so it is found by its spelling. Gemma 3's has a template that
// puts it before every text.
static bool find_bos(Loader *loader, const cJSON *root) {
    static const char BOS[] = "<bos>";
    const cJSON *opening = cJSON_GetArrayItem(member(member(root, "post_processor"), "single"), 0);
    loader->tokenizer->always_adds_bos = member(opening, "SpecialToken") != NULL;
    int32_t added = look_up(loader->tokenizer->added, BOS, sizeof BOS - 1);
    loader->tokenizer->bos = added != ABSENT ? added : required_piece(loader, BOS);
    return loader->tokenizer->bos != ABSENT;
}

static bool read_tables(Loader *loader, const cJSON *root) {
    const cJSON *model = member(root, "model");
    return check_settings(loader, model, MODEL_SETTINGS) && check_settings(loader, root, FILE_SETTINGS) &&
           read_vocabulary(loader, member(model, "vocab")) && read_merges(loader, member(model, "merges")) &&
           read_added_tokens(loader, member(root, "added_tokens")) && find_bos(loader, root);
}

Tokenizer *tokenizer_load(const char *json, int64_t bytes, const char *source, Error *error) {
    Tokenizer *tokenizer = allocate(error, sizeof *tokenizer);
    if (!tokenizer)
        return NULL;
    tokenizer->spellings = allocate(error, bytes); // they cannot outgrow the text that spells them
    Loader loader = {tokenizer, tokenizer->spellings, source, error};
    int64_t stop = 0;
    cJSON *root = tokenizer->spellings ? json_parse(json, bytes, &stop, error) : NULL;
    char place[64];
    snprintf(place, sizeof place, "%lld of %lld", (long long)stop, (long long)bytes);
    bool loaded = root ? read_tables(&loader, root) : broken(&loader, "it stops being JSON at byte", place);
    cJSON_Delete(root);
    if (loaded)
        return tokenizer;
    tokenizer_free(tokenizer);
    return NULL;
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    free(tokenizer->pieces.slots);
    free(tokenizer->added.slots);
    free(tokenizer->ranks.slots);
    free(tokenizer->merges);
    free(tokenizer->spellings);
    free(tokenizer);
}
