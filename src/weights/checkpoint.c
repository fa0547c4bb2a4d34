// Opens a checkpoint and works out what it is, from the names and types of its tensors.
#include "weights/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/json.h"
#include "runtime/numbers.h"
#include "runtime/text.h"
#include "weights/config.h"
#include "weights/formats.h"
#include "weights/synthetic.h"

bool has_tensor(const Checkpoint *checkpoint, const char *part_of_name) {
    for (int64_t i = 0; i < checkpoint->file.count; i++)
        if (strstr(checkpoint->file.tensors[i].name, part_of_name))
            return true;
    return false;
}

static CheckpointKind find_kind(const Checkpoint *checkpoint) {
    static const char *const OF_ADAPTERS[] = {".lora_", ".lora.", ".lokr_", ".hada_"};
    for (int i = 0; i < COUNT(OF_ADAPTERS); i++)
        if (has_tensor(checkpoint, OF_ADAPTERS[i]))
            return KIND_LORA;
    if (has_tensor(checkpoint, "patchify_proj."))
        return has_tensor(checkpoint, "vae.decoder.") ? KIND_ALL_IN_ONE : PART_TRANSFORMER;
    if (has_tensor(checkpoint, "embed_tokens.") || has_tensor(checkpoint, "language_model."))
        return PART_TEXT_ENCODER;
    if (has_tensor(checkpoint, "vocoder.")) // which other models have too
        return has_tensor(checkpoint, "audio_vae.") ? PART_AUDIO_VAE : KIND_UNKNOWN;
    if (has_tensor(checkpoint, "per_channel_statistics."))
        return PART_VIDEO_VAE;
    if (has_tensor(checkpoint, "duration_head."))
        return PART_DURATION_HEAD;
    if (!has_tensor(checkpoint, "post_upsample_res_blocks."))
        return KIND_UNKNOWN;
    const cJSON *scale = json_at(checkpoint->metadata, "config.spatial_scale"); // 2 unless stated
    bool doubles_space = !cJSON_IsTrue(json_at(checkpoint->metadata, "config.temporal_upsample")) &&
                         (!scale || cJSON_GetNumberValue(scale) == 2);
    return doubles_space ? PART_UPSCALER : KIND_OTHER_UPSCALER;
}

bool name_holds(const Checkpoint *checkpoint, const char *text) {
    return file_name_holds(checkpoint->path, text);
}

static const char *transformer_version(const Checkpoint *checkpoint) {
    if (!has_tensor(checkpoint, "audio_"))
        return "0.9";
    if (has_tensor(checkpoint, "keyframes_abs_pos_embedding"))
        return "2.5";
    return has_tensor(checkpoint, "prompt_scale_shift_table") ? "2.3" : "2.0";
}

// LTX-Video's upscaler has our tensors' names. It is half as wide, and its settings have no spatial_scale.
static const char *upscaler_version(const Checkpoint *checkpoint) {
    const cJSON *config = json_at(checkpoint->metadata, "config"), *width = json_at(config, "mid_channels");
    if (width && width->valuedouble != 1024 && !json_at(config, "spatial_scale"))
        return "0.9";
    if (version_in_name(checkpoint->path)[0])
        return version_in_name(checkpoint->path);
    return cJSON_IsTrue(json_at(config, "rational_resampler")) ? "2.0" : ""; // later x2 upscalers have no resampler
}

static const char *find_version(const Checkpoint *checkpoint) {
    const char *stated = cJSON_GetStringValue(json_at(checkpoint->metadata, "model_version"));
    if (stated)
        return stated;
    if (checkpoint->kind == PART_TEXT_ENCODER)
        return checkpoint->gemma == 4 && json_at(checkpoint->metadata, "gemma_config.gemma_version") ? "2.5" : "";
    if (json_at(checkpoint->metadata, "gemma_source_checkpoint"))
        return "2.5";
    if (holds_part(checkpoint, PART_TRANSFORMER))
        return transformer_version(checkpoint);
    if (checkpoint->kind == PART_UPSCALER)
        return upscaler_version(checkpoint);
    const char *named = version_in_name(checkpoint->path);
    return strcmp(named, "0.9") == 0 && has_tensor(checkpoint, "audio_") ? "" : named; // LTX-Video has no sound
}

static int find_gemma(const Checkpoint *checkpoint) {
    const cJSON *config = json_at(checkpoint->metadata, "gemma_config");
    const char *type = cJSON_GetStringValue(json_at(config, "model_type"));
    return !cJSON_IsObject(config) ? 0 : type && strcmp(type, "gemma3") == 0 ? 3 : 4;
}

void identify(Checkpoint *checkpoint) {
    checkpoint->kind = find_kind(checkpoint);
    checkpoint->diffusion_decoder = has_tensor(checkpoint, "decoder.diff_blocks.");
    checkpoint->quantization = quantization_of(checkpoint);
    checkpoint->gemma = find_gemma(checkpoint);
    if (checkpoint->kind < KIND_LORA) // a LoRA's tensors are judged against the model's layers
        checkpoint->unapplied = find_unapplied_companion(&checkpoint->file);
    snprintf(checkpoint->version, sizeof checkpoint->version, "%s", find_version(checkpoint));
    char *dot = strchr(checkpoint->version, '.');
    if (dot) // 2.5.1 and 2.5-rc2 are the same model as 2.5
        dot[1 + strspn(dot + 1, "0123456789")] = '\0';
}

// Metadata values are all strings, and those that hold settings are JSON in their turn.
static cJSON *decoded(const cJSON *strings, Error *error) {
    cJSON *metadata = cJSON_CreateObject();
    for (const cJSON *item = cJSON_IsObject(strings) ? strings->child : NULL; item; item = item->next) {
        const char *text = cJSON_GetStringValue(item);
        cJSON *inner = text && text[0] == '{' ? json_parse(text, (int64_t)strlen(text), NULL, error) : NULL;
        json_add(metadata, item->string, inner ? inner : cJSON_Duplicate(item, true));
    }
    json_check(metadata, error);
    return metadata;
}

cJSON *metadata_as_strings(const cJSON *metadata, Error *error) {
    cJSON *strings = cJSON_CreateObject();
    for (const cJSON *item = metadata->child; item; item = item->next) {
        char *json = json_print(item, false, error);
        json_add_string(strings, item->string, cJSON_IsString(item) ? item->valuestring : json);
        cJSON_free(json);
    }
    json_check(strings, error);
    return strings;
}

// What is wrong with the file itself goes to `damage`, which may be `error`. NULL with the error set.
static Checkpoint *read_checkpoint(const char *path, Error *damage, Error *error) {
    Checkpoint *checkpoint = failed(error) ? NULL : allocate(error, sizeof *checkpoint);
    if (checkpoint && (checkpoint->path = formatted(error, "%s", path))) {
        safetensors_open(&checkpoint->file, path, damage);
        pass_on_failure(error, damage);
        checkpoint->metadata = decoded(json_at(checkpoint->file.header, "__metadata__"), error);
    }
    if (!failed(error))
        return checkpoint;
    checkpoint_close(checkpoint);
    return NULL;
}

Checkpoint *checkpoint_open(const char *path, Error *error) {
    Checkpoint *checkpoint = read_checkpoint(path, error, error);
    if (checkpoint)
        identify(checkpoint);
    return checkpoint;
}

static CheckpointKind kind_in_name(const char *path) {
    static const struct {
        const char *word;
        CheckpointKind kind;
    } WORDS[] = {{"lora", KIND_LORA},           {"temporal", KIND_OTHER_UPSCALER}, {"x1.5", KIND_OTHER_UPSCALER},
                 {"upscaler", PART_UPSCALER},   {"gemma", PART_TEXT_ENCODER},      {"audio-vae", PART_AUDIO_VAE},
                 {"video-vae", PART_VIDEO_VAE}, {"duration", PART_DURATION_HEAD},  {"distilled", PART_TRANSFORMER}};
    for (int i = 0; i < COUNT(WORDS); i++)
        if (file_name_holds(path, WORDS[i].word))
            return WORDS[i].kind;
    return is_named_dev(path) ? PART_TRANSFORMER : KIND_UNKNOWN;
}

static void identify_by_name(Checkpoint *checkpoint) {
    const char *version = version_in_name(checkpoint->path);
    snprintf(checkpoint->version, sizeof checkpoint->version, "%s", version);
    checkpoint->kind = version[0] ? kind_in_name(checkpoint->path) : KIND_UNKNOWN;
    if (checkpoint->kind == PART_TRANSFORMER && is_older_than(checkpoint, "2.5"))
        checkpoint->kind = KIND_ALL_IN_ONE;
    checkpoint->diffusion_decoder = !name_holds(checkpoint, "conv");
    checkpoint->quantization = quantization_in_name(checkpoint->path);
}

// A file that is refused for its length has had its whole header read.
static bool has_whole_header(const Safetensors *file) {
    for (int64_t i = 0; i < file->count; i++)
        if (!file->tensors[i].type)
            return false;
    return file->count > 0;
}

Checkpoint *checkpoint_remains(const char *path, Error *error) {
    Checkpoint *checkpoint = read_checkpoint(path, &(Error){0}, error);
    if (!checkpoint)
        return NULL;
    if (has_whole_header(&checkpoint->file))
        identify(checkpoint);
    if (!has_whole_header(&checkpoint->file) || checkpoint->kind == KIND_UNKNOWN) {
        checkpoint->file.count = 0;
        identify_by_name(checkpoint);
    }
    checkpoint->unapplied = (Unapplied){0}; // its tensors were never sorted, so they cannot be looked up
    return checkpoint;
}

void checkpoint_close(Checkpoint *checkpoint) {
    if (!checkpoint || checkpoint->sharers-- > 0)
        return;
    safetensors_close(&checkpoint->file);
    synthetic_free(checkpoint->synthetic);
    cJSON_Delete(checkpoint->metadata);
    for (int i = 0; i < checkpoint->member_count; i++)
        free(checkpoint->members[i]);
    free((void *)checkpoint->members);
    free(checkpoint->tokenizer);
    free(checkpoint->path);
    free(checkpoint);
}

bool is_older_than(const Checkpoint *checkpoint, const char *version) {
    return checkpoint->version[0] && strverscmp(checkpoint->version, version) < 0;
}

bool is_ltx_video(const Checkpoint *checkpoint) {
    return strcmp(checkpoint->version, "0.9") == 0;
}

bool holds_part(const Checkpoint *checkpoint, CheckpointKind part) {
    bool in_all_in_one = part == PART_TRANSFORMER || part == PART_VIDEO_VAE || part == PART_AUDIO_VAE;
    return checkpoint->kind == part || (checkpoint->kind == KIND_ALL_IN_ONE && in_all_in_one);
}

const char *kind_name(CheckpointKind kind) {
    static const char *const NAMES[KINDS] = {
        [PART_TRANSFORMER] = "transformer",
        [PART_TEXT_ENCODER] = "text encoder",
        [PART_VIDEO_VAE] = "video VAE",
        [PART_AUDIO_VAE] = "audio VAE",
        [PART_UPSCALER] = "x2 spatial upscaler",
        [PART_DURATION_HEAD] = "duration head",
        [KIND_ALL_IN_ONE] = "all-in-one checkpoint",
        [KIND_OTHER_UPSCALER] = "temporal or x1.5 upscaler",
        [KIND_LORA] = "LoRA",
        [KIND_UNKNOWN] = "file of unknown weights",
    };
    return NAMES[kind];
}

Description describe(const Checkpoint *checkpoint) {
    Description description = {""};
    bool is_gemma = checkpoint->kind == PART_TEXT_ENCODER;
    if (checkpoint->kind == KIND_UNKNOWN)
        return (Description){"a safetensors file that is no part of LTX-2 as it was released"};
    if (is_gemma && !checkpoint->gemma)
        return (Description){"a text encoder without its settings, such as one file of Gemma 3"};
    if (is_gemma && !checkpoint->version[0])
        APPEND(description.text, "a Gemma %d ", checkpoint->gemma);
    else
        APPEND(description.text, "an LTX-%s ",
               is_ltx_video(checkpoint) ? "Video"
               : checkpoint->version[0] ? checkpoint->version
                                        : "2");
    if (checkpoint->quantization)
        APPEND(description.text, "%s ", checkpoint->quantization->name);
    APPEND(description.text, "%s", kind_name(checkpoint->kind));
    if (is_gemma && checkpoint->version[0] && checkpoint->gemma)
        APPEND(description.text, " (Gemma %d)", checkpoint->gemma);
    return description;
}

static bool is_known_version(const char *version) {
    return !version[0] || strcmp(version, "2.0") == 0 || strcmp(version, "2.3") == 0 || strcmp(version, "2.5") == 0;
}

static uint64_t with_status(uint64_t hash, const struct stat *file) {
    const int64_t facts[] = {(int64_t)file->st_dev, (int64_t)file->st_ino, file->st_size,        file->st_mtim.tv_sec,
                             file->st_mtim.tv_nsec, file->st_ctim.tv_sec,  file->st_ctim.tv_nsec};
    return hash_bytes(hash, facts, sizeof facts);
}

uint64_t identity_of(const Checkpoint *checkpoint) {
    if (checkpoint->synthetic)
        return hash_text(2 * checkpoint->kind + checkpoint->diffusion_decoder, checkpoint->path);
    uint64_t hash = with_status(0, &checkpoint->file.as_opened);
    for (int i = 0; i < checkpoint->file.shard_count; i++)
        hash = with_status(hash, &checkpoint->file.shards[i].as_opened);
    struct stat member;
    for (int i = 0; i < checkpoint->member_count; i++) // a Gemma folder's settings and tokenizer
        hash = stat(checkpoint->members[i], &member) == 0 ? with_status(hash, &member) : hash;
    return hash;
}

const char *why_unsupported(const Checkpoint *checkpoint) {
    bool is_gemma = checkpoint->kind == PART_TEXT_ENCODER;
    if (checkpoint->kind == KIND_UNKNOWN || !is_known_version(checkpoint->version))
        return "this build runs the files of LTX-2.0, 2.3 and 2.5 only";
    if (is_gemma && !checkpoint->gemma)
        return "Gemma 3 is read as a whole folder, with its config.json and tokenizer.json, through --gemma-root";
    if (is_gemma && checkpoint->gemma == 4 && (!checkpoint->version[0] || checkpoint->members))
        return "LTX-2.5 needs its own Gemma 4, which is one file with the text projection in it";
    if (checkpoint->kind == KIND_LORA && checkpoint->quantization)
        return "a LoRA must be BF16, F16 or F32";
    if (!runs_quantization(checkpoint))
        return "this build runs only the bf16 files and the released FP8 and INT8 ones";
    const Format *format = checkpoint->quantization;
    if (format && format->why_not_file && format->why_not_file(checkpoint))
        return format->why_not_file(checkpoint);
    if (checkpoint->kind == KIND_OTHER_UPSCALER)
        return "the pipelines have no use for it: their second stage has twice the first's height and width";
    if (checkpoint->kind != KIND_LORA && !is_gemma && !json_at(checkpoint->metadata, "config"))
        return "it has lost the metadata that held its settings, as merges and fine-tunes often do";
    if (holds_part(checkpoint, PART_TRANSFORMER) && !checkpoint->synthetic &&
        !has_tensor(checkpoint, "model.diffusion_model."))
        return "its tensors' names do not start with model.diffusion_model, as the released ones do";
    return checkpoint->unapplied.why;
}

Objection objection_to(const Checkpoint *checkpoint) {
    Objection objection = {""};
    const StoredTensor *tensor = checkpoint->unapplied.tensor;
    APPEND(objection.text, "%s", why_unsupported(checkpoint));
    if (tensor && (why_unsupported(checkpoint) == checkpoint->unapplied.why || !runs_quantization(checkpoint)))
        APPEND(objection.text, " (tensor %.200s, %s %s)", tensor->name, tensor->type, shape_text(tensor->shape).text);
    return objection;
}
