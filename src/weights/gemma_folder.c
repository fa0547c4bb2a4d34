#include "weights/checkpoint.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/json.h"
#include "runtime/numbers.h"
#include "weights/config.h"
#include "weights/text_file.h"

#define RELEASE "google/gemma-3-12b-it-qat-q4_0-unquantized"

enum { MAX_SHARDS = 999, MAX_TEXT_MIB = 128 };

// A link counts even if it leads nowhere, so that the message is about the link.
static bool exists(const char *folder, const char *name) {
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX && lstat(path, &(struct stat){0}) == 0;
}

static const char *add_member(Checkpoint *gemma, const char *name, Error *error) {
    char *path = formatted(error, "%s/%s", gemma->path, name);
    if (!path || failed(error)) {
        free(path);
        return NULL;
    }
    gemma->members[gemma->member_count++] = path;
    if (stat(path, &(struct stat){0}) == 0 || errno != ENOENT)
        return path;
    if (exists(gemma->path, name))
        refuse(error,
               "%s is a link to a file that is gone. Download it again. To copy a folder out of Hugging Face's cache, "
               "use `cp -rL`",
               path);
    refuse(error, "%s has no %s. Download the whole of " RELEASE " into it", gemma->path, name);
    return NULL;
}

// ---- The JSON files

static cJSON *read_config(const char *path, Error *error) {
    return path ? read_json_file(path, MAX_TEXT_MIB, error) : NULL;
}

static const char *model_type(const cJSON *config) {
    const char *type = cJSON_GetStringValue(json_at(config, "model_type"));
    return type ? type : "missing";
}

static void add_config(Checkpoint *gemma, Error *error) {
    const char *path = add_member(gemma, "config.json", error);
    cJSON *config = read_config(path, error);
    const char *type = model_type(config);
    if (config && strcmp(type, "gemma3") != 0 && strncmp(type, "gemma4", strlen("gemma4")) != 0)
        refuse(error, "%s: its model_type is %.40s, not gemma3. Download " RELEASE, path, type);
    json_add(gemma->metadata, "gemma_config", config);
    json_check(gemma->metadata, error);
}

// A Diffusers pipeline, such as Lightricks' own repository of LTX-2.0, keeps it in a folder beside the weights'.
static void add_tokenizer(Checkpoint *gemma, Error *error) {
    static const char *const PLACES[] = {"tokenizer.json", "../tokenizer/tokenizer.json", "../tokenizer.json"};
    int place = 0;
    while (place < COUNT(PLACES) && !exists(gemma->path, PLACES[place]))
        place++;
    if (place == COUNT(PLACES) && exists(gemma->path, "tokenizer.model"))
        refuse(error,
               "%s has SentencePiece's tokenizer.model, but no tokenizer.json, which is the one that is read. Download "
               "that from " RELEASE,
               gemma->path);
    const char *path = add_member(gemma, PLACES[place % COUNT(PLACES)], error);
    gemma->tokenizer = path ? read_text_file(path, MAX_TEXT_MIB, &gemma->tokenizer_bytes, error) : NULL;
}

// ---- The weights

// Each shard's name says how many there are, and its header what it holds, so the index is not needed. 0 if none is
// there.
static int count_shards(const char *folder, Error *error) {
    DIR *listing = opendir(folder);
    if (!listing)
        blame_memory_first(error);
    long most = 0;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char count[6];
        int end = 0;
        if (sscanf(entry->d_name, "model-%*5[0-9]-of-%5[0-9].safetensors%n", count, &end) == 1 && end > 0 &&
            !entry->d_name[end])
            most = larger(most, strtol(count, NULL, 10));
    }
    if (listing)
        closedir(listing);
    return (int)most;
}

static void add_weights(Checkpoint *gemma, Error *error) {
    bool is_whole = exists(gemma->path, "model.safetensors");
    int first = gemma->member_count, count = is_whole ? 1 : count_shards(gemma->path, error);
    if (count == 0)
        refuse(error,
               "%s has no weights: neither model.safetensors, nor model-00001-of-00005.safetensors and so on. Download "
               "the whole of " RELEASE " into it",
               gemma->path);
    if (count > MAX_SHARDS)
        refuse(error, "%s has %d shards, and the limit is %d. Download " RELEASE, gemma->path, count, MAX_SHARDS);
    for (int i = 1; i <= count && !failed(error); i++) {
        char shard[64];
        snprintf(shard, sizeof shard, "model-%05d-of-%05d.safetensors", i, count);
        add_member(gemma, is_whole ? "model.safetensors" : shard, error);
    }
    if (!failed(error))
        safetensors_open_shards(&gemma->file, gemma->members + first, count, error);
}

bool looks_like_gemma(const char *folder, Error *error) {
    Error attempt = {0};
    char *path = formatted(error, "%s/config.json", folder);
    cJSON *config = read_config(path, &attempt);
    pass_on_failure(error, &attempt);
    bool looks = config ? strncmp(model_type(config), "gemma", strlen("gemma")) == 0 : count_shards(folder, error) > 0;
    cJSON_Delete(config);
    free(path);
    return looks;
}

Checkpoint *gemma_folder_open(const char *folder, Error *error) {
    Checkpoint *gemma = failed(error) ? NULL : allocate(error, sizeof *gemma);
    if (!gemma)
        return NULL;
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    gemma->path = formatted(error, "%.*s", (int)length, folder);
    gemma->members = (char **)allocate(error, (MAX_SHARDS + 2) * (int64_t)sizeof(char *));
    gemma->metadata = cJSON_CreateObject();
    void (*const steps[])(Checkpoint *, Error *) = {add_config, add_weights, add_tokenizer};
    for (int i = 0; i < COUNT(steps) && !failed(error); i++)
        steps[i](gemma, error);
    if (!failed(error))
        identify(gemma);
    if (!failed(error) && gemma->kind != PART_TEXT_ENCODER)
        refuse(error, "%s has Gemma's config.json, but another model's weights. Download " RELEASE, gemma->path);
    if (!failed(error))
        return gemma;
    checkpoint_close(gemma);
    return NULL;
}
