#include "generate.h"

#include "model/audio_vae.h"
#include "model/duration.h"
#include "model/gemma.h"
#include "model/text_features.h"
#include "model/upscaler.h"
#include "model/video_vae.h"
#include "pipelines/delivery.h"
#include "pipelines/stage.h"

static const Checkpoint *part(const Run *run, CheckpointKind kind) {
    return run->plan->parts.of[kind];
}

// The parts do not fit in memory together, so each is let go once its work is done.
static void release(Run *run, CheckpointKind kind) {
    wait_for_device(&run->stream);
    if (!run->device->computes)
        return;
    check_files(run);
    run->released[kind] = !failed(run->error);
    safetensors_release(&part(run, kind)->file);
    for (int i = 0; kind == PART_TRANSFORMER && i < run->plan->loras.count; i++)
        safetensors_release(&run->plan->loras.each[i].file->file);
}

// ---- The prompt

static void keep_context(Run *run, float **kept, Tensor tokens) {
    int64_t count = tokens.rows * tokens.columns;
    if (run->device->computes)
        *kept = allocate(run->error, count * (int64_t)sizeof(float));
    download_into(&run->stream, *kept, tokens);
    check_finite(run, *kept, count, STAGE_TEXT, "the prompt's context");
}

static TensorPair make_contexts(Run *run, PromptKind kind, Tensor states) {
    Stream *stream = &run->stream;
    const Seams *seams = &run->plan->recipe.seams;
    const Checkpoint *text_encoder = part(run, PART_TEXT_ENCODER), *transformer = part(run, PART_TRANSFORMER);
    Tensor features[MODALITIES], contexts[MODALITIES];
    mark_place(stream, AT_STEP, kind == NEGATIVE ? "negative" : NULL);
    mark_place(stream, AT_PART, "features");
    project_states(stream, transformer, text_encoder, states, features);
    for (Modality modality = VIDEO; modality < MODALITIES; modality++) {
        mark_place(stream, AT_PART, modality == VIDEO ? "video_connector" : "audio_connector");
        contexts[modality] = connect_features(stream, seams, transformer, modality, features[modality]).tokens;
        keep_context(run, &run->contexts[kind][modality], contexts[modality]);
    }
    return (TensorPair){{contexts[VIDEO], contexts[AUDIO]}};
}

void read_prompt(Run *run) {
    Stream *stream = &run->stream;
    const Plan *plan = run->plan;
    const Prompt *negative = plan->steering.negative_prompt ? &plan->negative_prompt : NULL;
    begin_stage(run, STAGE_TEXT);
    mark_place(stream, AT_PART, "gemma");
    HiddenStates states =
        gemma_hidden_states(stream, &plan->recipe.seams, part(run, PART_TEXT_ENCODER), &plan->prompt, negative);
    Scope scope = begin_scope(stream);
    if (negative)
        make_contexts(run, NEGATIVE, states.of[NEGATIVE]);
    end_scope(stream, scope);
    TensorPair contexts = make_contexts(run, POSITIVE, states.of[POSITIVE]);
    release(run, PART_TEXT_ENCODER);
    if (plan->job.num_frames == 0) {
        mark_place(stream, AT_PART, "duration");
        run->predicted_seconds =
            predict_seconds(stream, part(run, PART_DURATION_HEAD), contexts.of[VIDEO], contexts.of[AUDIO]);
        check_finite(run, &run->predicted_seconds, 1, STAGE_TEXT, "the predicted duration");
    }
}

// ---- The clip

static Context upload_context(Run *run, PromptKind kind, Modality modality) {
    Stream *stream = &run->stream;
    int64_t width = context_width(part(run, PART_TRANSFORMER), modality, run->error);
    Tensor wide = upload(stream, run->contexts[kind][modality], PROMPT_TOKENS, width);
    Tensor tokens = replacing(stream, wide, copy_as(stream, stream->precision, wide));
    return (Context){tokens, filled(stream, F32, 1, PROMPT_TOKENS, 1)};
}

static Contexts upload_contexts(Run *run) {
    Contexts contexts = {0};
    for (PromptKind kind = POSITIVE; kind <= (run->plan->steering.negative_prompt ? NEGATIVE : POSITIVE); kind++)
        for (Modality modality = VIDEO; modality < MODALITIES; modality++)
            contexts.of[kind][modality] = upload_context(run, kind, modality);
    return contexts;
}

static Tensor empty_latent(Run *run, Modality modality, Grid grid) {
    int64_t channels = latent_channels(part(run, PART_TRANSFORMER), modality, run->error);
    return fill(&run->stream, new_volume(&run->stream, run->stream.precision, grid, channels), 0);
}

static void dump_video_latent(Run *run, const char *name, Tensor latent) {
    Shape shape = SHAPE(1, latent.columns, latent.grid.frames, latent.grid.height, latent.grid.width);
    dump_channels_first(&run->record, dump_space(&run->record, shape, "%s", name), latent, latent.columns);
}

// Most of the steps, at half the size, settle what happens in the clip. Three more at full size add the detail.
static void sample_in_two_stages(Run *run, const Transformer *transformer, const Contexts *contexts, TensorPair clip) {
    Stream *stream = &run->stream;
    Tensor video = clip.of[VIDEO], audio = clip.of[AUDIO];
    Tensor draft = empty_latent(run, VIDEO, grid_of(video.grid.frames, video.grid.height / 2, video.grid.width / 2));
    run_sampling_stage(run, transformer, contexts, 1, (TensorPair){{draft, audio}});

    begin_stage(run, STAGE_UPSCALE);
    copy_into(stream, video, upscale_latent(stream, part(run, PART_UPSCALER), part(run, PART_VIDEO_VAE), draft));
    fetch_finite(run, video, "the video latent");
    dump_video_latent(run, "upscaled.latent", video);
    release(run, PART_UPSCALER);

    if (preset_of(&run->plan->job)->guided) // those pipelines keep stage 1's sound, so stage 2 gets a copy
        audio = copy_as(stream, audio.dtype, audio);
    run_sampling_stage(run, transformer, contexts, 2, (TensorPair){{video, audio}});
}

static TensorPair sample(Run *run) {
    Stream *stream = &run->stream;
    begin_stage(run, STAGE_1);
    Grid sound = grid_of(audio_token_count(run->clip.frames, run->plan->job.frame_rate), 1, 1);
    Tensor video = empty_latent(run, VIDEO, latent_grid(run->clip));
    TensorPair clip = {{video, empty_latent(run, AUDIO, sound)}};

    Scope scope = begin_scope(stream);
    Contexts contexts = upload_contexts(run);
    Transformer transformer = load_transformer(stream, &run->plan->recipe.seams, part(run, PART_TRANSFORMER));
    if (preset_of(&run->plan->job)->stages == 2)
        sample_in_two_stages(run, &transformer, &contexts, clip);
    else
        run_sampling_stage(run, &transformer, &contexts, 1, clip);
    end_scope(stream, scope);
    release(run, PART_TRANSFORMER);
    return clip;
}

static void make_sound(Run *run, Tensor latent) {
    Stream *stream = &run->stream;
    const Checkpoint *audio_vae = part(run, PART_AUDIO_VAE);
    begin_stage(run, STAGE_AUDIO);
    mark_place(stream, AT_PART, "decoder");
    Tensor mel = decode_audio(stream, audio_vae, latent);
    mark_place(stream, AT_PART, "vocoder");
    deliver_sound(run, vocode(stream, audio_vae, mel));
    release(run, PART_AUDIO_VAE);

    int64_t channels = audio_latent_channels(audio_vae, run->error);
    Shape shape = SHAPE(1, channels, latent.rows, latent.columns / channels);
    dump_channels_first(&run->record, dump_space(&run->record, shape, "out.audio_latent"), latent, channels);
}

static void make_frames(Run *run, Tensor latent) {
    const Recipe *recipe = &run->plan->recipe;
    begin_stage(run, STAGE_DECODE);
    dump_video_latent(run, "out.video_latent", latent);
    FrameSink *sink = recipe->open_sink(run);
    if (!sink)
        return;
    run->sink = sink;
    recipe->decode(&(Decoding){&run->stream, &recipe->seams, part(run, PART_VIDEO_VAE), latent, run->plan->tiling,
                               &run->noise, sink, run->plan->job.decode_chunk, run->plan->gpu_bytes});
    run->sink = NULL;
    sink->finish(sink);
}

void make_clip(Run *run) {
    TensorPair latents = sample(run);
    make_sound(run, latents.of[AUDIO]); // first, so that the MP4 can interleave it with frames as they come
    make_frames(run, latents.of[VIDEO]);
    end_delivery(run);
}
