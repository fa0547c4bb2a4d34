#include "setup/plan.h"

#include <inttypes.h>

#include "model/transformer.h"
#include "runtime/numbers.h"
#include "setup/job.h"

_Static_assert((int)LTX2_MAX_LORAS < (int)MAX_LORAS, "the distilled LoRA needs a place too");

static void add_lora(Loras *loras, const char *flag, Lora lora, float first_strength, float second_strength) {
    loras->flags[loras->count] = flag;
    loras->strengths[0][loras->count] = first_strength;
    loras->strengths[1][loras->count] = second_strength;
    loras->each[loras->count++] = lora;
}

// Lightricks offers some of LTX-2.0's LoRAs for 2.3, so an older one may do. One that distils a model is for it alone.
static Lora checked_lora(const char *flag, Checkpoint *file, const Checkpoint *model, const Ltx2Job *job,
                         Error *error) {
    if (!file)
        return (Lora){0};
    bool distils = strcmp(flag, "--distilled-lora") == 0;
    int order = file->version[0] && model->version[0] ? strverscmp(file->version, model->version) : 0;
    if (file->kind != KIND_LORA && (file->kind != KIND_UNKNOWN || file->file.count == 0))
        refuse(error, "%s %s is %s. Name a LoRA here", flag, file->path, describe(file).text);
    else if (is_ltx_video(file))
        refuse(
            error,
            "%s %s is named as a LoRA for LTX-Video, the model before LTX-2. Its sizes may fit, but it was trained on "
            "other weights. Use a LoRA for LTX-2, or rename this one if it is",
            flag, file->path);
    else if (distils && !has_tensor(file, "audio_"))
        refuse(error,
               "%s %s changes no layer of the sound, as a distilled LoRA for LTX-2 does and LTX-Video's does not. Name "
               "the released one here, and any other LoRA with --lora",
               flag, file->path);
    else if (order > 0 || (order < 0 && distils))
        refuse(error, "these files are from different versions: %s is %s, and %s is %s. Use a LoRA for LTX-%s",
               file->path, describe(file).text, model->path, describe(model).text, model->version);
    else if (order < 0)
        warn(job, "%s is %s, and %s is %s, so the LoRA may not work as it was meant to", file->path,
             describe(file).text, model->path, describe(model).text);
    return lora_of(file, error);
}

// The released rank at the released width, and in proportion at another.
static int64_t synthetic_rank(const Checkpoint *model, Error *error) {
    Config config = config_of(model, "config.transformer", error);
    int64_t width = config_size(config, "num_attention_heads") * config_size(config, "attention_head_dim");
    return larger((is_older_than(model, "2.5") ? 384 : 450) * width / 4096, 1);
}

static Lora find_distilled_lora(const Ltx2Job *job, Parts *parts, Error *error) {
    Checkpoint *model = parts->of[PART_TRANSFORMER];
    const char *path = job->distilled_lora.path;
    if (!path && model->synthetic)
        return synthetic_lora(model, synthetic_rank(model, error));
    Checkpoint *file = path ? checkpoint_open(path, error) : parts->distilled_lora;
    parts->distilled_lora = NULL;
    if (!file && !name_holds(model, "distilled"))
        refuse(error,
               "--pipeline %s needs the distilled LoRA for its second stage. Name it with --distilled-lora, or put it "
               "in the folder of --model",
               job->pipeline);
    return checked_lora("--distilled-lora", file, model, job, error);
}

static void add_distilled_lora(Loras *loras, const Ltx2Job *job, Parts *parts, Error *error) {
    Lora lora = find_distilled_lora(job, parts, error);
    if (lora.file && pipeline_of(job)->second_order)
        add_lora(loras, "--distilled-lora", lora, scale_or(job->distilled_lora_strength_stage_1, 0.25f),
                 scale_or(job->distilled_lora_strength_stage_2, 0.5f));
    else if (lora.file)
        add_lora(loras, "--distilled-lora", lora, 0, scale_or(job->distilled_lora.strength, 1));
}

static bool is_for_the_prompt(const char *tensor) {
    static const char *const SIGNS[] = {"connector", "text_embedding_projection", "text_encoder", "language_model",
                                        "lora_te"};
    for (int i = 0; i < COUNT(SIGNS); i++)
        if (strstr(tensor, SIGNS[i]))
            return true;
    return false;
}

// Every tensor must be applied, with one exception. LTX-2.0's distilled LoRA, which is known by its name or by having
// every layer, has a pair for the prompt's projection that the official code does not use either.
static void judge_match(Lora *lora, const char *flag, const Checkpoint *model, int64_t layers, Error *error) {
    int64_t matched = lora_use(lora).layers;
    if (is_older_than(model, "2.3") && (name_holds(lora->file, "distilled-lora") || matched == layers))
        lora_pass_over(lora, "text_embedding_projection.aggregate_embed");
    LoraUse use = lora_use(lora);
    const char *path = lora->file->path;
    if (use.unused > 0 && is_for_the_prompt(use.example))
        refuse(
            error,
            "%s %s: tensor %s changes the text encoder, its projection or a connector, and this build applies a LoRA "
            "to the transformer alone. Merge it into the checkpoint with its trainer's tools, or use another LoRA",
            flag, path, use.example);
    else if (matched == 0)
        refuse(error,
               "%s %s matches no layer of %s: it has names like %s, and not like "
               "diffusion_model.transformer_blocks.0.attn1.to_q.lora_A.weight. Use a LoRA for LTX-2",
               flag, path, model->path, lora->file->file.tensors[0].name);
    else if (use.unused > 0)
        refuse(error,
               "%s %s matches %s only in part: %" PRId64 " of its %" PRId64
               " tensors are for no linear layer of it, such as %s. Use a LoRA that was trained on %s",
               flag, path, model->path, use.unused, lora->file->file.count, use.example, describe(model).text);
}

// Loading the transformer on the dry device reads no weight, and lists its layers.
static void match_layers(Loras *loras, const Checkpoint *model, const Seams *seams, Error *error) {
    Device *dry = dry_open(error);
    if (!dry)
        return;
    Counters counters = {0};
    Stream stream = stream_open(dry, BF16, INT64_MAX / 2, &counters, error);
    const Transformer *transformer = load_transformer(&stream, seams, model);
    for (int i = 0; i < loras->count && !failed(error); i++) {
        const LoraLayers *layers = transformer->lora_layers;
        for (int64_t layer = 0; layer < layers->count; layer++)
            lora_check_layer(&loras->each[i], shape_of_layer(&layers->each[layer]), model, error);
        if (!loras->each[i].synthetic_rank)
            judge_match(&loras->each[i], loras->flags[i], model, layers->count, error);
    }
    stream_close(&stream);
    dry->close(dry);
}

void open_loras(Loras *loras, const Ltx2Job *job, Parts *parts, const Seams *seams, Error *error) {
    Checkpoint *model = parts->of[PART_TRANSFORMER];
    for (int i = 0; i < job->lora_count && !failed(error); i++) {
        float strength = scale_or(job->loras[i].strength, 1);
        Lora lora = checked_lora("--lora", checkpoint_open(job->loras[i].path, error), model, job, error);
        add_lora(loras, "--lora", lora, strength, strength);
    }
    if (uses_distilled_lora(pipeline_of(job)) && !failed(error))
        add_distilled_lora(loras, job, parts, error);
    if (loras->count > 0 && !failed(error))
        match_layers(loras, model, seams, error);
}

void close_loras(Loras *loras) {
    while (loras->count > 0)
        lora_close(&loras->each[--loras->count]);
}
