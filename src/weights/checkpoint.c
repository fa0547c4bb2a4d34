// Opens a checkpoint and works out what it is, from the names and types of its tensors.
#include "weights/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "weights/config.h"
#include "weights/synthetic.h"

static bool has_tensor(const Checkpoint *checkpoint, const char *part_of_name) {
    for (int64_t i = 0; i < checkpoint->file.count; i++)
        if (strstr(checkpoint->file.tensors[i].name, part_of_name))
            return true;
    return false;
}

static bool has_weights_of_type(const Checkpoint *checkpoint, const char *type) {
    for (int64_t i = 0; i < checkpoint->file.count; i++)
        if (checkpoint->file.tensors[i].shape.rank == 2 && strcmp(checkpoint->file.tensors[i].type, type) == 0)
            return true;
    return false;
}

static CheckpointKind find_kind(const Checkpoint *checkpoint) {
    if (has_tensor(checkpoint, ".lora_"))
        return KIND_LORA;
    if (has_tensor(checkpoint, "patchify_proj."))
        return has_tensor(checkpoint, "vae.decoder.") ? KIND_ALL_IN_ONE : PART_TRANSFORMER;
    if (has_tensor(checkpoint, "embed_tokens.") || has_tensor(checkpoint, "language_model."))
        return PART_TEXT_ENCODER;
    if (has_tensor(checkpoint, "vocoder."))
        return PART_AUDIO_VAE;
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

bool file_name_holds(const char *path, const char *text) {
    const char *slash = strrchr(path, '/');
    return strcasestr(slash ? slash + 1 : path, text) != NULL;
}

bool name_holds(const Checkpoint *checkpoint, const char *text) {
    return file_name_holds(checkpoint->path, text);
}

static const char *find_version(const Checkpoint *checkpoint) {
    const char *stated = cJSON_GetStringValue(json_at(checkpoint->metadata, "model_version"));
    if (stated)
        return stated;
    if (checkpoint->kind == PART_TEXT_ENCODER)
        return checkpoint->gemma == 4 && json_at(checkpoint->metadata, "gemma_config.gemma_version") ? "2.5" : "";
    if (json_at(checkpoint->metadata, "gemma_source_checkpoint"))
        return "2.5";
    if (holds_part(checkpoint, PART_TRANSFORMER) && json_at(checkpoint->metadata, "config.transformer"))
        return cJSON_IsTrue(json_at(checkpoint->metadata, "config.transformer.cross_attention_adaln")) ? "2.3" : "2.0";
    if (name_holds(checkpoint, "ltx-2.5-")) // upscalers and older LoRAs state no version
        return "2.5";
    if (name_holds(checkpoint, "ltx-2.3-"))
        return "2.3";
    if (name_holds(checkpoint, "ltx-2-") || checkpoint->kind == KIND_ALL_IN_ONE)
        return "2.0";
    bool resamples = cJSON_IsTrue(json_at(checkpoint->metadata, "config.rational_resampler"));
    return checkpoint->kind == PART_UPSCALER && resamples ? "2.0" : ""; // later x2 upscalers have no resampler
}

static const char *find_quantization(const Checkpoint *checkpoint) {
    if (has_weights_of_type(checkpoint, "U8"))
        return has_tensor(checkpoint, ".weight_scale_2") ? "NVFP4" : "4-bit";
    if (has_weights_of_type(checkpoint, "I8"))
        return "INT8";
    if (has_weights_of_type(checkpoint, "F8_E5M2"))
        return "FP8 E5M2";
    if (!has_weights_of_type(checkpoint, "F8_E4M3"))
        return NULL;
    return has_tensor(checkpoint, ".scale_weight") ? "ComfyUI scaled FP8" : "FP8";
}

static int find_gemma(const Checkpoint *checkpoint) {
    const cJSON *config = json_at(checkpoint->metadata, "gemma_config");
    const char *type = cJSON_GetStringValue(json_at(config, "model_type"));
    return !cJSON_IsObject(config) ? 0 : type && strcmp(type, "gemma3") == 0 ? 3 : 4;
}

void identify(Checkpoint *checkpoint) {
    checkpoint->kind = find_kind(checkpoint);
    checkpoint->diffusion_decoder = has_tensor(checkpoint, "decoder.diff_blocks.");
    checkpoint->quantization = find_quantization(checkpoint);
    checkpoint->gemma = find_gemma(checkpoint);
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

Checkpoint *checkpoint_open(const char *path, Error *error) {
    Checkpoint *checkpoint = failed(error) ? NULL : allocate(error, sizeof *checkpoint);
    if (!checkpoint)
        return NULL;
    checkpoint->path = formatted(error, "%s", path);
    if (!failed(error) && safetensors_open(&checkpoint->file, path, error))
        checkpoint->metadata = decoded(json_at(checkpoint->file.header, "__metadata__"), error);
    if (failed(error)) {
        checkpoint_close(checkpoint);
        return NULL;
    }
    identify(checkpoint);
    return checkpoint;
}

void checkpoint_close(Checkpoint *checkpoint) {
    if (!checkpoint)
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
        return (Description){"a safetensors file that is no part of LTX-2"};
    if (is_gemma && !checkpoint->gemma)
        return (Description){"a text encoder without its settings, such as one file of Gemma 3"};
    if (is_gemma && !checkpoint->version[0])
        APPEND(description.text, "a Gemma %d ", checkpoint->gemma);
    else
        APPEND(description.text, "an LTX-%s ", checkpoint->version[0] ? checkpoint->version : "2");
    if (checkpoint->quantization)
        APPEND(description.text, "%s ", checkpoint->quantization);
    APPEND(description.text, "%s", kind_name(checkpoint->kind));
    if (is_gemma && checkpoint->version[0] && checkpoint->gemma)
        APPEND(description.text, " (Gemma %d)", checkpoint->gemma);
    return description;
}

static bool is_known_version(const char *version) {
    return !version[0] || strcmp(version, "2.0") == 0 || strcmp(version, "2.3") == 0 || strcmp(version, "2.5") == 0;
}

bool is_int8_file(const Checkpoint *checkpoint) {
    return checkpoint->quantization && strcmp(checkpoint->quantization, "INT8") == 0;
}

static bool runs_quantization(const char *quantization) {
    return !quantization || strcmp(quantization, "FP8") == 0 || strcmp(quantization, "INT8") == 0;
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
    if (!runs_quantization(checkpoint->quantization))
        return "this build runs only the bf16 files and the released FP8 and INT8 ones";
    if (is_int8_file(checkpoint) && !is_gemma && !holds_part(checkpoint, PART_TRANSFORMER))
        return "only the transformer and the text encoder can be in INT8";
    if (is_int8_file(checkpoint) && !has_tensor(checkpoint, ".comfy_quant"))
        return "its INT8 is not ComfyUI's, whose comfy_quant tensors say how each layer was quantized";
    if (checkpoint->kind == KIND_OTHER_UPSCALER)
        return "the pipelines have no use for it: their second stage has twice the first's height and width";
    return NULL;
}
