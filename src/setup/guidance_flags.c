// The flags that only the guided pipelines take: their checks, and the official defaults that they override.
#include <math.h>

#include "setup/plan.h"

static void check_scale(const char *flag, Ltx2Scale scale, double low, double high, Error *error) {
    if (scale.given && !(scale.value >= low && scale.value <= high))
        refuse(error, "%s %g is out of range. Use %g to %g", flag, scale.value, low, high);
}

// ---- Guidance

enum { MOST_SCALE = 100 };

typedef struct {
    const char *cfg, *stg, *rescale, *modality, *stg_blocks, *skip_step;
} GuidanceFlags;

static bool guides_velocities(const Ltx2Job *job) {
    return job->cfg_form && strcmp(job->cfg_form, "velocity") == 0;
}

static void check_guided(const Ltx2Job *job, const char *flag, bool given, Error *error) {
    if (given && !pipeline_of(job)->guided)
        refuse(
            error,
            "%s is for the guided pipelines, and the distilled one has fixed steps and no guidance. Leave it out, or "
            "add --pipeline one-stage, two-stage or two-stage-hq",
            flag);
}

static void check_modality(const Ltx2Job *job, const Ltx2Guidance *given, GuidanceFlags flags, Error *error) {
    const struct {
        const char *flag;
        Ltx2Scale scale;
        double low, high, off;
    } scales[] = {{flags.cfg, given->cfg, -MOST_SCALE, MOST_SCALE, 1},
                  {flags.stg, given->stg, -MOST_SCALE, MOST_SCALE, 0},
                  {flags.modality, given->modality, -MOST_SCALE, MOST_SCALE, 1},
                  {flags.rescale, given->rescale, 0, 1, 0}};
    for (int i = 0; i < COUNT(scales); i++) {
        check_guided(job, scales[i].flag, scales[i].scale.given, error);
        check_scale(scales[i].flag, scales[i].scale, scales[i].low, scales[i].high, error);
        if (guides_velocities(job) && i > 0 && scales[i].scale.given && scales[i].scale.value != scales[i].off)
            refuse(error, "--cfg-form velocity is CFG alone, so %s %g cannot apply. Drop one", scales[i].flag,
                   scales[i].scale.value);
    }
    check_guided(job, flags.stg_blocks, given->stg_blocks != NULL, error);
    check_guided(job, flags.skip_step, given->skip_step != 0, error);
    if (given->skip_step < 0 || given->skip_step > MAX_STEPS)
        refuse(error, "%s %d is out of range. Use 0 (skip none) to %d", flags.skip_step, given->skip_step, MAX_STEPS);
}

#define FLAGS_OF(name, modality)                                                                                       \
    ((GuidanceFlags){"--" name "-cfg-guidance-scale", "--" name "-stg-guidance-scale", "--" name "-rescale-scale",     \
                     modality, "--" name "-stg-blocks", "--" name "-skip-step"})

void check_guidance_flags(const Ltx2Job *job, Error *error) {
    check_guided(job, "--negative-prompt", job->negative_prompt != NULL, error);
    check_guided(job, "--num-inference-steps", job->num_inference_steps != 0, error);
    check_guided(job, "--cfg-form", job->cfg_form != NULL, error);
    check_modality(job, &job->video_guidance, FLAGS_OF("video", "--a2v-guidance-scale"), error);
    check_modality(job, &job->audio_guidance, FLAGS_OF("audio", "--v2a-guidance-scale"), error);
    if (job->num_inference_steps != 0 && (job->num_inference_steps < 2 || job->num_inference_steps > MAX_STEPS))
        refuse(error, "--num-inference-steps %d is out of range. Use 2 to %d", job->num_inference_steps, MAX_STEPS);
    if (job->max_batch_size < 0)
        refuse(error, "--max-batch-size %d is out of range. Use 1 or more", job->max_batch_size);
}

// ---- LoRAs

static void check_stage_strength(const Ltx2Job *job, const char *flag, Ltx2Scale strength, Error *error) {
    if (strength.given && !pipeline_of(job)->second_order)
        refuse(error, "%s is for --pipeline two-stage-hq. Leave it out; a strength may follow a LoRA's path", flag);
    check_scale(flag, strength, -MOST_SCALE, MOST_SCALE, error);
}

void check_lora_flags(const Ltx2Job *job, Error *error) {
    if (job->lora_count < 0 || job->lora_count > LTX2_MAX_LORAS || (job->lora_count > 0 && !job->loras))
        refuse(error, "there are %d LoRAs. Give --lora at most %d times", job->lora_count, LTX2_MAX_LORAS);
    for (int i = 0; job->loras && i < job->lora_count && !failed(error); i++) {
        if (!job->loras[i].path)
            refuse(error, "a LoRA has no path. Name a .safetensors file");
        check_scale("--lora's strength", job->loras[i].strength, -MOST_SCALE, MOST_SCALE, error);
    }
    if (job->distilled_lora.path && !uses_distilled_lora(pipeline_of(job)))
        refuse(error,
               "--distilled-lora is for --pipeline two-stage and two-stage-hq, not %s. To use it in every stage, name "
               "it with --lora",
               job->pipeline);
    check_scale("--distilled-lora's strength", job->distilled_lora.strength, -MOST_SCALE, MOST_SCALE, error);
    check_stage_strength(job, "--distilled-lora-strength-stage-1", job->distilled_lora_strength_stage_1, error);
    check_stage_strength(job, "--distilled-lora-strength-stage-2", job->distilled_lora_strength_stage_2, error);
    if (job->distilled_lora.strength.given && pipeline_of(job)->second_order && !failed(error))
        warn(job, "two-stage-hq ignores the strength after --distilled-lora. It takes "
                  "--distilled-lora-strength-stage-1 and -2");
}

// ---- The defaults

// The official pipelines' default, word for word: another would make other clips.
static const char OFFICIAL_NEGATIVE_PROMPT[] =
    "has_subtitles, has_blurbox, transition from black, transition to black, speech_ending_short, blurry, out of "
    "focus, overexposed, underexposed, low contrast, washed out colors, excessive noise, grainy texture, poor "
    "lighting, flickering, motion blur, distorted proportions, unnatural skin tones, deformed facial features, "
    "asymmetrical face, missing facial features, extra limbs, disfigured hands, wrong hand count, artifacts around "
    "text, inconsistent perspective, camera shake, incorrect depth of field, background too sharp, background "
    "clutter, distracting reflections, harsh shadows, inconsistent lighting direction, color banding, cartoonish "
    "rendering, 3D CGI look, unrealistic materials, uncanny valley effect, incorrect ethnicity, wrong gender, "
    "exaggerated expressions, wrong gaze direction, mismatched lip sync, silent or muted audio, distorted voice, "
    "robotic voice, echo, background noise, off-sync audio, incorrect dialogue, added dialogue, repetitive speech, "
    "jittery movement, awkward pauses, incorrect timing, unnatural transitions, inconsistent framing, tilted camera, "
    "flat lighting, inconsistent tone, cinematic oversaturation, stylized filters, or AI artifacts.";

enum { MOST_STG_BLOCKS = 64, NO_BLOCK = -1 };

static const char *const NAMES[MODALITIES] = {"video", "audio"}; // as their flags begin

typedef struct {
    int steps;
    float cfg[MODALITIES], rescale[MODALITIES], stg, modality;
    int stg_block;
} Defaults;

static Defaults defaults_for(const Ltx2Job *job, const Checkpoint *transformer) {
    if (pipeline_of(job)->second_order)
        return (Defaults){.steps = 15, .cfg = {3, 7}, .rescale = {0.45f, 1}, .modality = 3, .stg_block = NO_BLOCK};
    Defaults usual = {.steps = 30, .cfg = {3, 7}, .rescale = {0.7f, 0.7f}, .stg = 1, .modality = 3, .stg_block = 28};
    if (is_older_than(transformer, "2.3")) {
        usual.steps = 40;
        usual.stg_block = 29;
    }
    return usual;
}

static uint64_t given_blocks(const Ltx2Guidance *given, Modality modality, int layers, Error *error) {
    uint64_t blocks = 0;
    for (int i = 0; i < given->stg_block_count; i++) {
        int block = given->stg_blocks[i];
        if (block >= 0 && block < layers)
            blocks |= UINT64_C(1) << block;
        else
            refuse(error, "--%s-stg-blocks %d is out of range for this model. Use 0 to %d", NAMES[modality], block,
                   layers - 1);
    }
    return blocks;
}

static Guider guider_for(const Ltx2Guidance *given, Modality modality, Defaults defaults, int layers, Error *error) {
    Guider guider = {.push = {[PASS_NEGATIVE] = scale_or(given->cfg, defaults.cfg[modality]) - 1,
                              [PASS_PERTURBED] = scale_or(given->stg, defaults.stg),
                              [PASS_ISOLATED] = scale_or(given->modality, defaults.modality) - 1},
                     .rescale = scale_or(given->rescale, defaults.rescale[modality]),
                     .skipped_steps = given->skip_step};
    if (guider.push[PASS_PERTURBED] != 0 && given->stg_blocks)
        guider.stg_blocks = given_blocks(given, modality, layers, error);
    else if (guider.push[PASS_PERTURBED] != 0 && defaults.stg_block != NO_BLOCK && defaults.stg_block < layers)
        guider.stg_blocks = UINT64_C(1) << defaults.stg_block;
    return guider;
}

// With no block to skip, the pass would be the plain one again.
static void drop_idle_stg(const Ltx2Job *job, Guidance *guidance, int layers, Error *error) {
    if (guidance->of[VIDEO].stg_blocks || guidance->of[AUDIO].stg_blocks)
        return;
    bool by_choice = job->video_guidance.stg_blocks || job->audio_guidance.stg_blocks;
    if (makes_pass(guidance, PASS_PERTURBED) && !by_choice && !failed(error))
        warn(job,
             "STG is off, since it has no block to skip. Name some from 0 to %d with --video-stg-blocks and "
             "--audio-stg-blocks",
             layers - 1);
    guidance->of[VIDEO].push[PASS_PERTURBED] = guidance->of[AUDIO].push[PASS_PERTURBED] = 0;
}

static void warn_of_idle_flags(const Ltx2Job *job, const Guidance *guidance) {
    const Ltx2Guidance *given[MODALITIES] = {&job->video_guidance, &job->audio_guidance};
    for (Modality modality = VIDEO; modality < MODALITIES; modality++)
        if (given[modality]->stg_block_count > 0 && guidance->of[modality].push[PASS_PERTURBED] == 0)
            warn(job, "--%s-stg-blocks has no effect, since --%s-stg-guidance-scale is 0 in this job", NAMES[modality],
                 NAMES[modality]);
    if (job->negative_prompt && !makes_pass(guidance, PASS_NEGATIVE))
        warn(job, "--negative-prompt has no effect, since both CFG scales are 1");
}

Steering steering_for(const Ltx2Job *job, const Checkpoint *transformer, Error *error) {
    if (!pipeline_of(job)->guided)
        return (Steering){0};
    int layers = (int)smaller(layer_count(transformer, error), MOST_STG_BLOCKS);
    Guidance guidance = {.on_velocity = guides_velocities(job), .most_in_batch = job->max_batch_size};
    Defaults defaults = defaults_for(job, transformer);
    if (guidance.on_velocity)
        defaults = (Defaults){defaults.steps, {defaults.cfg[VIDEO], defaults.cfg[AUDIO]}, .modality = 1};
    guidance.of[VIDEO] = guider_for(&job->video_guidance, VIDEO, defaults, layers, error);
    guidance.of[AUDIO] = guider_for(&job->audio_guidance, AUDIO, defaults, layers, error);
    if (!failed(error))
        warn_of_idle_flags(job, &guidance);
    drop_idle_stg(job, &guidance, layers, error);

    // A model that says what it was trained on is a miniature, which knows none of the official prompt's words.
    const char *usual = json_at(transformer->metadata, "trained_on") ? "" : OFFICIAL_NEGATIVE_PROMPT;
    const char *negative = job->negative_prompt ? job->negative_prompt : usual;
    return (Steering){job->num_inference_steps ? job->num_inference_steps : defaults.steps, guidance,
                      makes_pass(&guidance, PASS_NEGATIVE) ? negative : NULL};
}
