#include "setup/presets.h"

#include <math.h>
#include <string.h>

#include "runtime/numbers.h"
#include "sampling/schedule.h"
#include "setup/job.h"

static const Preset PRESETS[] = {
    {"distilled", 1536, 1024, .stages = 2, .guided = false},
    {"one-stage", 768, 512, .stages = 1, .guided = true},
    {"two-stage", 1536, 1024, .stages = 2, .guided = true},
    {"two-stage-hq", 1920, 1088, .stages = 2, .guided = true, .second_order = true},
};

const Preset *preset_of(const Ltx2Job *job) {
    for (int i = 0; job->pipeline && i < COUNT(PRESETS); i++)
        if (strcmp(job->pipeline, PRESETS[i].name) == 0)
            return &PRESETS[i];
    return PRESETS;
}

static void check_scale(const char *flag, Ltx2Scale scale, double low, double high, Error *error) {
    if (scale.given && !(scale.value >= low && scale.value <= high))
        refuse(error, "%s %g is out of range. Use %g to %g", flag, scale.value, low, high);
}

// ---- Guidance

enum { MOST_SCALE = 100 };

typedef struct {
    const char *cfg, *stg, *rescale, *modality, *stg_blocks, *skip_step;
} GuidanceFlags;

bool guides_velocities(const Ltx2Job *job) {
    return job->cfg_form && strcmp(job->cfg_form, "velocity") == 0;
}

static void check_guided(const Ltx2Job *job, const char *flag, bool given, Error *error) {
    if (given && !preset_of(job)->guided)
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
    if (strength.given && !preset_of(job)->second_order)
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
    if (job->distilled_lora.path && !uses_distilled_lora(preset_of(job)))
        refuse(error,
               "--distilled-lora is for --pipeline two-stage and two-stage-hq, not %s. To use it in every stage, name "
               "it with --lora",
               job->pipeline);
    check_scale("--distilled-lora's strength", job->distilled_lora.strength, -MOST_SCALE, MOST_SCALE, error);
    check_stage_strength(job, "--distilled-lora-strength-stage-1", job->distilled_lora_strength_stage_1, error);
    check_stage_strength(job, "--distilled-lora-strength-stage-2", job->distilled_lora_strength_stage_2, error);
    if (job->distilled_lora.strength.given && preset_of(job)->second_order && !failed(error))
        warn(job, "two-stage-hq ignores the strength after --distilled-lora. It takes "
                  "--distilled-lora-strength-stage-1 and -2");
}
