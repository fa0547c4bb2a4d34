// The input is three letters, which make a Choice, and then one part's settings. The part is rehearsed with them, alone
// or in a whole job.
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/json.h"
#include "runtime/numbers.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/rehearsal.h"
#include "weights/synthetic.h"

static const struct {
    const char *model, *decoder;
    CheckpointKind part;
} SUBJECTS[] = {
    {"synthetic:tiny", "conv", PART_TRANSFORMER},      {"synthetic:tiny", "conv", PART_TEXT_ENCODER},
    {"synthetic:tiny", "conv", PART_VIDEO_VAE},        {"synthetic:tiny", "diffusion", PART_VIDEO_VAE},
    {"synthetic:tiny", "conv", PART_AUDIO_VAE},        {"synthetic:tiny", "conv", PART_UPSCALER},
    {"synthetic:tiny", "conv", PART_DURATION_HEAD},    {"synthetic:19b-tiny", "conv", PART_TRANSFORMER},
    {"synthetic:19b-tiny", "conv", PART_TEXT_ENCODER}, {"synthetic:19b-tiny", "conv", PART_VIDEO_VAE},
    {"synthetic:19b-tiny", "conv", PART_AUDIO_VAE},
};
static const char *const CHAPTERS_TRIED[] = {"9", "1", "8", "11", "13"};

// An edited file keeps its tensors, so most new sizes are refused. Another model's tensors have whatever shapes its
// settings call for, which takes those sizes on into the forward pass.
typedef enum { EDITED_PART, OTHER_PART, EDITED_JOB, OTHER_JOB, MANNERS } Manner;

typedef struct {
    uint8_t subject, chapter, manner; // each counts from 'a'
} Choice;

static int chosen(uint8_t letter, int count) {
    return (uint8_t)(letter - 'a') % count;
}

static Ltx2Job job_for(int subject, const char *chapter) {
    Ltx2Job job = ltx2_default_job();
    job.model = SUBJECTS[subject].model;
    job.decoder = SUBJECTS[subject].decoder;
    job.chapter = chapter;
    job.device = "dry";
    job.prompt = "a ball";
    job.width = job.height = 64;
    job.num_frames = 9;
    return job;
}

// ---- The part, before any change

typedef struct {
    Plan plan;
    Checkpoint *part;
    Safetensors tensors; // its list, without the bytes
} Original;

static Checkpoint *synthetic_part(int subject) {
    Ltx2Job job = job_for(subject, NULL);
    return synthetic_open(synthetic_size(&job), SUBJECTS[subject].part, wants_diffusion_decoder(&job), &(Error){0});
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

// Free its `tensors`.
static Safetensors tensors_asked_of(const Checkpoint *part) {
    Safetensors list = {0};
    if (part->kind == PART_TEXT_ENCODER)
        synthetic_tokenizer(part->synthetic, &(Error){0});
    const StoredTensor *asked = synthetic_tensors(part->synthetic, &list.count);
    list.tensors = allocate(&(Error){0}, list.count * (int64_t)sizeof *asked);
    for (int64_t i = 0; i < list.count; i++)
        list.tensors[i] = asked[i];
    qsort(list.tensors, (size_t)list.count, sizeof *asked, by_name);
    return list;
}

static const Original *original_of(int subject) {
    static Original originals[COUNT(SUBJECTS)];
    Original *original = &originals[subject];
    if (original->part)
        return original;
    Error error = {0};
    Ltx2Job job = job_for(subject, NULL);
    REQUIRE(plan_open(&original->plan, &job, &error));
    original->part = synthetic_part(subject);
    rehearse_part(&original->plan, job.chapter, original->part, &error);
    REQUIRE(!failed(&error));
    original->tensors = tensors_asked_of(original->part);
    return original;
}

// ---- A whole job, from real files

typedef struct {
    char text[PATH_MAX];
} Path;

static Path path_in(const char *folder, const char *name) {
    Path path;
    snprintf(path.text, sizeof path.text, "%.4000s/%s", folder, name);
    return path;
}

static void write_text(Path path, const void *text, int64_t bytes) {
    FILE *file = fopen(path.text, "wb");
    REQUIRE(file && fwrite(text, 1, (size_t)bytes, file) == (size_t)bytes && fclose(file) == 0);
}

// False if it would be too large to write quickly.
static bool write_weights(Path path, const Checkpoint *part, Safetensors list) {
    static char zeros[32 << 20];
    int64_t bytes = 0;
    for (StoredTensor *tensor = list.tensors; tensor < list.tensors + list.count; tensor++) {
        bytes += tensor->bytes;
        tensor->data = tensor->data ? tensor->data : zeros;
    }
    if (bytes > (int64_t)sizeof zeros)
        return false;
    Error error = {0};
    cJSON *strings = metadata_as_strings(part->metadata, &error);
    REQUIRE(safetensors_write(path.text, list.tensors, list.count, strings, &error));
    cJSON_Delete(strings);
    return true;
}

static void write_gemma_folder(const char *folder, const Checkpoint *part, Safetensors list) {
    Input config = {.size = 0};
    append_json(&config, json_at(part->metadata, "gemma_config"));
    write_text(path_in(folder, "config.json"), config.bytes, config.size);
    const StoredTensor *tokenizer = safetensors_find(&list, "tokenizer_json");
    write_text(path_in(folder, "tokenizer.json"), tokenizer->data, tokenizer->bytes);
}

static void rehearse_job(Ltx2Job job, const Checkpoint *part, Safetensors list, Error *error) {
    Path folder = path_in(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "ltx2-fuzz-XXXXXX");
    REQUIRE(mkdtemp(folder.text));
    Path weights = path_in(folder.text, "model.safetensors");
    const char **paths[PARTS] = {&job.transformer_path, &job.text_encoder_path,      &job.video_vae_path,
                                 &job.audio_vae_path,   &job.spatial_upsampler_path, &job.duration_head_path};
    *paths[part->kind] = part->gemma == 3 ? folder.text : weights.text;
    if (part->gemma == 3)
        write_gemma_folder(folder.text, part, list);
    if (write_weights(weights, part, list)) {
        Ltx2Error why;
        Ltx2Status status = ltx2_generate(&job, NULL, &why);
        if (status != LTX2_OK)
            (status == LTX2_REFUSED ? refuse : fail)(error, "%s", why.message);
    }
    unlink(weights.text);
    unlink(path_in(folder.text, "config.json").text);
    unlink(path_in(folder.text, "tokenizer.json").text);
    rmdir(folder.text);
}

// ---- Reading

static void read_edited(Ltx2Job job, int subject, cJSON *settings, bool whole_job, Error *error) {
    const Original *original = original_of(subject);
    Checkpoint part = *original->part;
    part.synthetic = NULL;
    part.file = original->tensors;
    part.metadata = settings;
    if (whole_job)
        rehearse_job(job, &part, part.file, error);
    else
        rehearse_part(&original->plan, job.chapter, &part, error);
}

static void read_other(Ltx2Job job, int subject, const cJSON *settings, bool whole_job, Error *error) {
    Checkpoint *part = synthetic_part(subject);
    cJSON_Delete(part->metadata);
    part->metadata = cJSON_Duplicate(settings, true);
    rehearse_part(&original_of(subject)->plan, job.chapter, part, error);
    if (whole_job && !failed(error)) {
        Safetensors list = tensors_asked_of(part);
        rehearse_job(job, part, list, error);
        free(list.tensors);
    }
    checkpoint_close(part);
}

static cJSON *settings_in(const char *bytes, int64_t size) {
    int64_t start = sizeof(Choice);
    return size > start ? json_parse(bytes + start, size - start, NULL, &(Error){0}) : NULL;
}

static Status read_input(const char *bytes, int64_t size) {
    Error error = {0};
    cJSON *settings = settings_in(bytes, size);
    if (cJSON_IsObject(settings)) {
        const Choice *choice = (const Choice *)bytes;
        int subject = chosen(choice->subject, COUNT(SUBJECTS)), manner = chosen(choice->manner, MANNERS);
        Ltx2Job job = job_for(subject, CHAPTERS_TRIED[chosen(choice->chapter, COUNT(CHAPTERS_TRIED))]);
        if (manner == EDITED_PART || manner == EDITED_JOB)
            read_edited(job, subject, settings, manner == EDITED_JOB, &error);
        else
            read_other(job, subject, settings, manner == OTHER_JOB, &error);
    } else {
        refuse(&error, "the input has no settings");
    }
    cJSON_Delete(settings);
    return verdict(&error);
}

// ---- Inputs

// Most of a transformer's settings are for other programs, and would only soak up changes.
static void prepare_transformer(cJSON *metadata) {
    // clang-format off
    static const char *const UNREAD[] = {
        "_class_name", "out_channels", "cross_attention_dim", "audio_cross_attention_dim", "positional_embedding_type",
        "causal_temporal_positioning", "num_embeds_ada_norm", "standardization_norm", "norm_elementwise_affine",
        "cross_attention_norm", "av_cross_ada_norm", "use_audio_video_cross_attention", "attention_type", "dropout",
        "attention_bias", "double_self_attention", "only_cross_attention", "upcast_attention", "share_ff",
        "use_linear_projection", "num_vector_embeds", "use_embeddings_connector", "connector_norm_output",
        "text_encoder_norm_type", "caption_proj_input_norm", "caption_projection_first_linear",
        "caption_projection_second_linear"};
    // clang-format on
    for (int i = 0; i < COUNT(UNREAD); i++)
        cJSON_DeleteItemFromObject((cJSON *)json_at(metadata, "config.transformer"), UNREAD[i]);
}

static const char TRAINED_ON[] = "{\"summary\": \"Balls.\", \"words\": [\"a\"], \"frame_rate\": 24,"
                                 "\"default_size\": {\"frames\": 9, \"height\": 64, \"width\": 64},"
                                 "\"sizes\": [{\"frames\": 17, \"height\": 64, \"width\": 64}]}";

// One for each subject, and a miniature's transformer, which says what it was trained on.
static bool seed(int index, Input *input) {
    if (index > COUNT(SUBJECTS))
        return false;
    int subject = index % COUNT(SUBJECTS);
    Checkpoint *part = synthetic_part(subject);
    if (part->kind == PART_TRANSFORMER)
        prepare_transformer(part->metadata);
    if (index != subject)
        json_add(part->metadata, "trained_on", cJSON_Parse(TRAINED_ON));
    input->size = 0;
    append_bytes(input, &(Choice){(uint8_t)('a' + subject), 'a', 'a' + OTHER_JOB}, sizeof(Choice));
    append_json(input, part->metadata);
    checkpoint_close(part);
    return true;
}

// A whole job takes ten times as long as a part.
static Manner any_manner(Mutator *mutator) {
    bool edited = below(mutator, 3) == 0;
    return below(mutator, 12) == 0 ? (edited ? EDITED_JOB : OTHER_JOB) : edited ? EDITED_PART : OTHER_PART;
}

// A new size takes the same branches as the old, so coverage does not reward it, and the corpus fills with refusals.
// Going back to a seed keeps every part's share of the changes.
static void mutate(Input *input, Mutator *mutator) {
    if (below(mutator, 3) == 0)
        seed((int)below(mutator, COUNT(SUBJECTS) + 1), input);
    cJSON *settings = settings_in(input->bytes, input->size);
    if (!settings)
        return;
    Choice choice = {(uint8_t)input->bytes[0], (uint8_t)('a' + below(mutator, COUNT(CHAPTERS_TRIED))),
                     (uint8_t)('a' + any_manner(mutator))};
    mutate_json(settings, mutator);
    Input changed = {.size = 0};
    if (append_bytes(&changed, &choice, sizeof choice) && append_json(&changed, settings))
        *input = changed;
    cJSON_Delete(settings);
}

// The settings that no seed has, and the values that are words.
static const char *const WORDS[] = {
    // clang-format off
    "t_emb_dim", "pooler_hidden_dim", "num_queries", "num_pooler_heads", "mlp_hidden", "sliding_window_pattern",
    "layer_types", "rope_theta", "rope_local_base_freq", "rms_norm_eps", "audio_connector_num_layers", "caption_channels",
    "cross_attention_adaln", "caption_proj_before_connector", "output_sampling_rate", "residual", "multiplier",
    "spatial_padding_mode", "reflect", "zeros", "full_attention", "default", "res_x", "compress_space", "compress_time",
    "compress_all", "compress_space_res", "compress_time_res", "compress_all_res", "gemma3", "gemma4", "2.3", NULL
    // clang-format on
};

const FuzzTarget config_target = {read_input, seed, mutate, WORDS};
