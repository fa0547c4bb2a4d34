// The diffusion decoder's forward pass. Start at run_block.
#include "model/diffusion_decoder.h"

#include <math.h>

#include "runtime/numbers.h"

// The pixel stage repeats the left and right edges, so that its windows stay centred there. That is what the official
// decoder does by default, as a side effect of working in strips; everywhere else a window slides inward.
BlockSetting block_setting(Stream *stream, const Seams *seams, const DiffusionDecoder *decoder, int stage, Grid grid) {
    BlockSetting setting = {stream, &seams->decoder, .window = decoder->stages[stage].window};
    int64_t margin = stage == PIXEL_STAGE ? setting.window.width / 2 : 0;
    int64_t longest = larger(larger(grid.frames, grid.height), grid.width + 2 * margin);
    Tensor table = sinusoids(stream, F32, counting(stream, 0, longest), decoder->frequencies);
    setting.rotation = (HeadRotation){.gain = 1, .table = table, .pairs = decoder->pairs, .margin = margin};
    if (stage == PIXEL_STAGE) {
        Tensor time = embed_time(stream, decoder->time, filled(stream, F32, 1, 1, decoder->timestep));
        setting.time =
            reshaped(apply_linear(stream, decoder->modulation, silu(stream, time)), decoder->stages[stage].width);
        setting.time = seams->decoder.keeps_f32 ? copy_as(stream, F32, setting.time) : setting.time;
    }
    return setting;
}

static Linear third_of(Linear joined, int part) {
    int64_t width = joined.weight.rows / 3;
    joined.weight = rows_of(joined.weight, part * width, width);
    joined.bias = columns_of(joined.bias, part * width, width);
    return joined;
}

// The rows of a block's table that are used. The other three are gates, which the released weights have absorbed.
enum { ATTENTION_ROWS = 0, MLP_ROWS = 3 }; // a scale, then a shift

static PixelNorm modulated_norm(Stream *stream, Tensor weight, Tensor modulation, int row) {
    if (!present(modulation))
        return (PixelNorm){weight, .epsilon = NORM_EPSILON};
    Tensor factor = affine(stream, rows_of(modulation, row, 1), 1, 1);
    return (PixelNorm){weight, factor, rows_of(modulation, row + 1, 1), .epsilon = NORM_EPSILON};
}

ReadyBlock ready_block(const BlockSetting *setting, const PixelBlock *block) {
    Stream *stream = setting->stream;
    ReadyBlock ready = {
        stream, setting->seam, block, setting->window, .of_queries = setting->rotation, .of_keys = setting->rotation};
    Tensor modulation = present(setting->time) ? combined(stream, setting->time, COMBINE_ADD, block->table) : NO_TENSOR;
    ready.attention_norm = modulated_norm(stream, block->attention_norm, modulation, ATTENTION_ROWS);
    ready.mlp_norm = modulated_norm(stream, block->mlp_norm, modulation, MLP_ROWS);
    ready.queries = third_of(block->query_key_value, 0);
    ready.keys = third_of(block->query_key_value, 1);
    ready.values = third_of(block->query_key_value, 2);
    ready.of_keys.weight = block->key_norm;
    ready.of_queries.weight = block->query_norm;
    ready.of_queries.gain = 1 / sqrtf((float)block->query_norm.columns);
    ready.of_queries.origin.width = setting->rotation.margin;
    ready.of_queries.margin = 0;
    return ready;
}

Tensor attend_nearby(const ReadyBlock *ready, Tensor q, Tensor k, Tensor v, FrameRange range) {
    Tensor mixed = new_like(ready->stream, q);
    LAUNCH(ready->stream, NEIGHBOURHOOD, neighbourhood,
           {mixed, q, k, v, .heads = q.columns / ready->of_keys.table.columns, ready->window, ready->of_keys.margin,
            .scale = 1, range});
    return mixed;
}

// Frees `h`. At full size each of these tensors is gigabytes, so none outlives its use.
static Tensor attend_to_clip(const ReadyBlock *ready, Tensor h) {
    Stream *stream = ready->stream;
    Scope scope = begin_scope(stream);
    Tensor q = apply_linear(stream, ready->queries, h);
    q = replacing(stream, q, ready->seam->norm_rotate(stream, q, ready->of_queries));
    Tensor k = apply_linear(stream, ready->keys, h);
    k = replacing(stream, k, ready->seam->norm_rotate(stream, k, ready->of_keys));
    Tensor v = replacing(stream, h, apply_linear(stream, ready->values, h));
    v = ready->seam->pad_values(stream, v, ready->of_keys.margin);
    return end_scope_keeping(stream, scope, attend_nearby(ready, q, k, v, (FrameRange){0, q.grid.frames}));
}

// Frees `h`. The result is [pixels, 4 * width].
static Tensor gated(const ReadyBlock *ready, Tensor h) {
    Stream *stream = ready->stream;
    const PixelBlock *block = ready->block;
    if (ready->seam->gated_linear)
        return replacing(stream, h, ready->seam->gated_linear(stream, h, block->gate, block->up));
    Tensor gates = apply_linear(stream, block->gate, h);
    Tensor values = replacing(stream, h, apply_linear(stream, block->up, h));
    ready->seam->swiglu(stream, gates, values);
    return replacing(stream, values, gates);
}

void finish_block(const ReadyBlock *ready, Sum *sum, Tensor attended) {
    Stream *stream = ready->stream;
    ready->seam->add(stream, sum, attended);
    Tensor h = gated(ready, ready->seam->normalise(stream, sum, ready->mlp_norm));
    ready->seam->add(stream, sum, replacing(stream, h, apply_linear(stream, ready->block->down, h)));
}

// `sum` is [pixels, width].
static void run_block(const BlockSetting *setting, const PixelBlock *block, Sum *sum) {
    Stream *stream = setting->stream;
    ReadyBlock ready = ready_block(setting, block);
    Tensor h = attend_to_clip(&ready, setting->seam->normalise(stream, sum, ready.attention_norm));
    finish_block(&ready, sum, replacing(stream, h, apply_linear(stream, block->out, h)));
}

// Frees `x`.
static Tensor run_stage(Stream *stream, const Seams *seams, const DiffusionDecoder *decoder, int index, Tensor x,
                        bool starts_clip) {
    const DecoderStage *stage = &decoder->stages[index];
    mark_numbered(stream, AT_LAYER, "level", index);
    Scope scope = begin_scope(stream);
    BlockSetting setting = block_setting(stream, seams, decoder, index, x.grid);
    Sum sum = {.x = x};
    for (int i = 0; i < stage->depth && healthy(stream); i++) {
        mark_numbered(stream, AT_SUBLAYER, "block", i);
        run_block(&setting, &stage->blocks[i], &sum);
    }
    mark_place(stream, AT_SUBLAYER, "out");
    x = replacing(stream, x, apply_linear(stream, stage->upsampler, settle(stream, &sum)));
    return end_scope_keeping(stream, scope, unfold(stream, x, stage->stride, starts_clip));
}

// The latent in which every stage's window fits.
static Grid smallest_latent(const DiffusionDecoder *decoder) {
    Grid smallest = grid_of(1, 1, 1), scale = grid_of(1, 1, 1);
    for (const DecoderStage *stage = decoder->stages; stage < decoder->stages + DECODER_STAGES; stage++) {
        for (int axis = 0; axis < AXES; axis++)
            smallest.axis[axis] = larger(smallest.axis[axis], divide_up(stage->window.axis[axis], scale.axis[axis]));
        scale = grid_times(scale, stage->stride);
    }
    return smallest;
}

CoarseFeatures padded_latent(Stream *stream, const DiffusionDecoder *decoder, Tensor latent) {
    CoarseFeatures features = {.ghost_frames = decoder->stages[0].window.frames / 2 * 2};
    Grid smallest = smallest_latent(decoder);
    Tensor x = unstandardise(stream, decoder->statistics, latent);
    for (int axis = 0; axis < AXES; axis++) {
        int64_t missing = larger(smallest.axis[axis] - x.grid.axis[axis], 0), before = axis == TIME ? 0 : missing / 2;
        int64_t after = missing - before + (axis == TIME ? features.ghost_frames : 0);
        if (after > 0)
            x = replacing(stream, x, pad_with_edges(stream, x, axis, before, after));
        features.margin.axis[axis] = before * LATENT_PIXELS;
    }
    features.x = x;
    return features;
}

CoarseFeatures coarse_features(Stream *stream, const Seams *seams, const DiffusionDecoder *decoder, Tensor latent) {
    CoarseFeatures features = padded_latent(stream, decoder, latent);
    features.x = replacing(stream, features.x, apply_linear(stream, decoder->latent_in, features.x));
    for (int i = 0; i < CONTEXT_STAGE; i++) {
        features.x = run_stage(stream, seams, decoder, i, features.x, true);
        features.ghost_frames *= decoder->stages[i].stride.frames;
    }
    return features;
}

int64_t pixel_stage_frames(const DiffusionDecoder *decoder, int64_t frames, int64_t ghost_frames) {
    return clamped(decoder->stages[PIXEL_STAGE].window.frames, frames - ghost_frames, frames);
}

Tensor pixel_context(Stream *stream, const Seams *seams, const DiffusionDecoder *decoder, Tensor box, bool starts_clip,
                     int64_t ghost_frames) {
    Tensor context = run_stage(stream, seams, decoder, CONTEXT_STAGE, box, starts_clip);
    ghost_frames *= decoder->stages[CONTEXT_STAGE].stride.frames;
    return frames_of(context, 0, pixel_stage_frames(decoder, context.grid.frames, ghost_frames));
}

Tensor final_patches(Stream *stream, const Seams *seams, const DiffusionDecoder *decoder, Sum *sum) {
    Tensor x = seams->decoder.normalise(stream, sum, (PixelNorm){decoder->out_norm, .epsilon = NORM_EPSILON});
    Tensor patches = new_volume(stream, seams->decoder.keeps_f32 ? F32 : x.dtype, x.grid, PATCH_CHANNELS);
    apply_into(stream, patches, decoder->out, x);
    return patches;
}

Tensor denoise_pixels(Stream *stream, const Seams *seams, const DiffusionDecoder *decoder, Tensor context,
                      Tensor noise) {
    const DecoderStage *stage = &decoder->stages[PIXEL_STAGE];
    mark_numbered(stream, AT_LAYER, "level", PIXEL_STAGE);
    Scope scope = begin_scope(stream);
    BlockSetting setting = block_setting(stream, seams, decoder, PIXEL_STAGE, context.grid);
    Tensor x = pixels_to_patches(stream, noise);
    Sum sum = {.x = replacing(stream, x, apply_linear(stream, decoder->noise_in, x))}; // [patches, width]
    for (int i = 0; i < stage->depth && healthy(stream); i++) {
        mark_numbered(stream, AT_SUBLAYER, "block", i);
        seams->decoder.add(stream, &sum, apply_linear(stream, stage->blocks[i].context, context));
        run_block(&setting, &stage->blocks[i], &sum);
    }
    mark_place(stream, AT_SUBLAYER, "out");
    return end_scope_keeping(stream, scope, final_patches(stream, seams, decoder, &sum));
}
