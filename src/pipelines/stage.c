#include "pipelines/stage.h"

#include <stdio.h>

#include "model/video_vae.h"

_Static_assert((int)LTX2_MAX_IMAGES <= (int)MAX_GUIDES, "every image may be a guide");

static Tensor encode_image(Run *run, const Image *image, Grid size) {
    Stream *stream = &run->stream;
    Scope scope = begin_scope(stream);
    float *values = host_floats(stream, grid_volume(size) * COLOURS);
    if (values)
        image_fit(image, size.height, size.width, values);
    Tensor pixels =
        copy_as(stream, stream->precision, on_grid(upload(stream, values, grid_volume(size), COLOURS), size));
    Tensor latent = encode_video(stream, &run->plan->recipe.seams, run->plan->parts.of[PART_VIDEO_VAE], pixels);
    fetch_finite(run, latent, "an input image's latent");
    return end_scope_keeping(stream, scope, latent);
}

static Keyframes encode_keyframes(Run *run, int stage, Grid latent) {
    const Ltx2Job *job = &run->plan->job;
    bool has_guides = stage == 1 || strcmp(job->guide_stages, "both") == 0;
    Keyframes keyframes = {.guide_attention = (float)job->guide_attention};
    for (int i = 0; i < job->image_count; i++) {
        const Ltx2Image *image = &job->images[i];
        if (image->frame > 0 && !has_guides)
            continue;
        mark_numbered(&run->stream, AT_PART, "image", i);
        Tensor encoded = encode_image(run, &run->plan->images[i], clip_grid(grid_of(1, latent.height, latent.width)));
        keyframes.each[keyframes.count++] = (Keyframe){encoded, image->frame, (float)image->strength};
    }
    return keyframes;
}

// ---- The record

static void dump_conditioning(Record *record, int stage, const Tokens *video) {
    int64_t count = video->latent.rows;
    dump_tensor(record, dump_space(record, SHAPE(1, count, video->clean.columns), "stage%d.clean_latent", stage),
                video->clean);
    dump_tensor(record, dump_space(record, SHAPE(1, count, 1), "stage%d.denoise_mask", stage), video->denoise_mask);
    copy_channels_first(dump_space(record, SHAPE(1, AXES, count, 2), "stage%d.positions", stage),
                        (const float *)video->positions.spans, count, AXES, 2);
    float *weights =
        video->guides.count > 0 ? dump_space(record, SHAPE(1, count, count), "stage%d.attention_mask", stage) : NULL;
    for (int64_t i = 0; weights && i < count * count; i++)
        weights[i] = attention_weight(&video->guides, i / count, i % count);
}

typedef struct {
    char text[32];
} SlotName;

static SlotName slot_name(const Schedule *schedule, int slot) {
    int step = slot - SLOT_FIRST_STEP;
    SlotName name;
    if (step < 0)
        return slot == SLOT_START ? (SlotName){"start"} : (SlotName){"first_x0"};
    if (!schedule->second_order)
        snprintf(name.text, sizeof name.text, "step%02d", step);
    else if (step < schedule->steps - 1)
        snprintf(name.text, sizeof name.text, "step%02d%s", step / 2, step % 2 ? "" : "_mid");
    else
        name = (SlotName){"final"};
    return name;
}

static void record_slot(Run *run, const Sampler *sampler, Modality modality, int slot) {
    Record *record = &run->record;
    Scope scope = begin_scope(&run->stream);
    Tensor latent = history_slot(sampler, modality, slot);
    const float *values = fetch_finite(run, latent, modality == VIDEO ? "the video latent" : "the audio latent");
    if (slot >= SLOT_FIRST_STEP)
        add_to_digest(record, DIGEST_LATENTS, values, latent.rows * latent.columns * (int64_t)sizeof *values,
                      run->error);

    Shape shape = SHAPE(1, latent.rows, latent.columns);
    float *space = dump_space(record, shape, "stage%d.%s.%s", sampler->stage, slot_name(&sampler->schedule, slot).text,
                              modality == VIDEO ? "video" : "audio");
    if (space && values)
        memcpy(space, values, (size_t)shape_volume(shape) * sizeof *values);
    end_scope(&run->stream, scope);
}

// Without the levels that res_2s adds.
static void dump_sigmas(Record *record, int stage, const Schedule *schedule) {
    int64_t stride = schedule->second_order ? 2 : 1, steps = schedule->steps / stride;
    float *sigmas = dump_space(record, SHAPE(steps + 1), "stage%d.sigmas", stage);
    for (int64_t i = 0; sigmas && i <= steps; i++)
        sigmas[i] = schedule->sigmas[i < steps ? i * stride : schedule->steps];
}

static void record_stage(Run *run, const Sampler *sampler) {
    int steps = sampler->schedule.steps;
    dump_sigmas(&run->record, sampler->stage, &sampler->schedule);
    if (present(sampler->tokens[VIDEO].clean))
        dump_conditioning(&run->record, sampler->stage, &sampler->tokens[VIDEO]);
    for (int slot = 0; slot < SLOT_FIRST_STEP + steps; slot++)
        for (Modality modality = VIDEO; modality < MODALITIES; modality++)
            record_slot(run, sampler, modality, slot);
}

// ---- The stage

// Officially only two-stage-hq bends its schedule by the clip's own size.
static Schedule schedule_of(const Plan *plan, int stage, int64_t video_tokens) {
    enum { USUAL_TOKENS = 4096 };
    const Preset *preset = preset_of(&plan->job);
    Schedule schedule = distilled_schedule(stage);
    schedule.ancestral = !preset->guided && !is_older_than(plan->parts.of[PART_TRANSFORMER], "2.5");
    if (preset->guided && stage == 1)
        schedule = shifted_schedule(plan->steering.steps, preset->second_order ? video_tokens : USUAL_TOKENS);
    return preset->second_order ? with_midpoints(&schedule) : schedule;
}

static void denoise_counting(const Plan *plan, const Sampler *sampler) {
    Counters *counters = sampler->stream->counters, before = *counters;
    sampler->stream->forbids_reads = plan->job.strict;
    plan->recipe.denoise(sampler, plan->recipe.sigmas);
    sampler->stream->forbids_reads = false;
    counters->steps += sampler->schedule.steps;
    counters->loop_launches += counters->host_launches - before.host_launches;
    counters->loop_host_syncs += counters->host_syncs - before.host_syncs;
}

void run_sampling_stage(Run *run, const Transformer *transformer, const Contexts *contexts, int stage,
                        TensorPair latents) {
    Stream *stream = &run->stream;
    const Plan *plan = run->plan;
    begin_stage(run, stage == 1 ? STAGE_1 : STAGE_2);
    if (!healthy(stream))
        return;
    Scope scope = begin_scope(stream);
    Keyframes keyframes = encode_keyframes(run, stage, latents.of[VIDEO].grid);
    mark_place(stream, AT_PART, "start");
    plug_in(stream, transformer->sockets, plan->loras.each, plan->loras.strengths[stage - 1], plan->loras.count);
    Sampler sampler = {stream,
                       &plan->recipe.seams,
                       transformer,
                       &run->noise,
                       stage,
                       schedule_of(plan, stage, latents.of[VIDEO].rows),
                       .contexts = contexts};
    if (stage == 1)
        sampler.guidance = plan->steering.guidance;
    sampler.tokens[VIDEO] =
        video_tokens(stream, latents.of[VIDEO], plan->job.frame_rate, &keyframes, batch_size(&sampler.guidance));
    sampler.tokens[AUDIO] = audio_tokens(stream, latents.of[AUDIO]);
    sampler.sparsity = &run->plan->sparsity;

    sampler_begin(&sampler);
    denoise_counting(run->plan, &sampler);
    mark_place(stream, AT_PART, "end");
    record_stage(run, &sampler);
    for (Modality modality = VIDEO; modality < MODALITIES; modality++) // without the guides
        copy_into(stream, latents.of[modality], rows_of(sampler.tokens[modality].latent, 0, latents.of[modality].rows));
    end_scope(stream, scope);
}
