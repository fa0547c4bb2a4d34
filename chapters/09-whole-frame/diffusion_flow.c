// The diffusion decoder as a flow. Each block is a layer, with rings of its keys and values. The blocks of a stage
// share one more ring, the residual stream, and each works on it in place, half a window behind the block before.
#include "chapters/09-whole-frame/flow.h"
#include "model/diffusion_decoder.h"

typedef struct {
    const Decoding *decoding;
    const DiffusionDecoder *decoder;
    CoarseFeatures latent;
    Tensor drawn_noise; // all of it, if it comes from a file
} Flow;

typedef struct StageFlow StageFlow;

typedef struct {
    Layer layer;
    StageFlow *stage;
    ReadyBlock ready;
    Tensor keys, values; // rings
} BlockFlow;

struct StageFlow {
    Layer entrance;
    const Flow *flow;
    int index;
    BlockFlow *blocks, *end;
    Tensor x, context; // rings; only the pixel stage has the second
};

// ---- Making frames

// The part of a block that comes before its attention, and needs no other frame.
static void admit(const BlockFlow *block, Sum *sum, Interval frames) {
    const ReadyBlock *ready = &block->ready;
    Stream *stream = ready->stream;
    Tensor context = block->stage->context;
    if (present(context)) {
        Tensor update = new_like(stream, sum->x);
        FOR_EACH_RUN(run, context, frames) {
            apply_into(stream, part_of(update, frames, run), ready->block->context, in_ring(context, run));
        }
        ready->seam->add(stream, sum, update);
    }
    Tensor h = ready->seam->normalise(stream, sum, ready->attention_norm);
    FOR_EACH_RUN(run, block->keys, frames) {
        Tensor k = apply_linear(stream, ready->keys, part_of(h, frames, run));
        norm_rotate_into(stream, in_ring(block->keys, run), k, from_frame(ready->of_keys, run.first));
        discard(stream, k);
        apply_into(stream, in_ring(block->values, run), ready->values, part_of(h, frames, run));
    }
    discard(stream, h);
}

static void leave_stage(const StageFlow *stage, Sum *sum, Interval frames) {
    const Flow *flow = stage->flow;
    Stream *stream = flow->decoding->stream;
    Scope scope = begin_scope(stream);
    if (stage->index == PIXEL_STAGE) {
        deliver_patches(flow->decoding, final_patches(stream, flow->decoding->seams, flow->decoder, sum),
                        flow->latent.margin);
    } else {
        const DecoderStage *weights = &flow->decoder->stages[stage->index];
        const StageFlow *next = stage + 1;
        unfold_into(stream, present(next->context) ? next->context : next->x,
                    apply_linear(stream, weights->upsampler, settle(stream, sum)), frames.first, weights->stride);
    }
    end_scope(stream, scope);
}

// Queries are made only when their window is complete. That takes the norm a second time, but no ring.
static Tensor queries_of(const BlockFlow *block, Interval frames) {
    const ReadyBlock *ready = &block->ready;
    Stream *stream = ready->stream;
    Tensor x = block->stage->x, q = new_like(stream, frames_of(x, 0, frames.count));
    FOR_EACH_RUN(run, x, frames) {
        Tensor h = ready->seam->normalise(stream, &(Sum){.x = in_ring(x, run)}, ready->attention_norm);
        h = replacing(stream, h, apply_linear(stream, ready->queries, h));
        norm_rotate_into(stream, part_of(q, frames, run), h, from_frame(ready->of_queries, run.first));
        discard(stream, h);
    }
    return q;
}

static void make_attended(Layer *layer, Interval frames) {
    const BlockFlow *block = (BlockFlow *)layer;
    const StageFlow *stage = block->stage;
    Stream *stream = block->ready.stream;
    Tensor q = queries_of(block, frames);
    FrameRange range = {frames.first, layer->frames};
    Tensor mixed = replacing(stream, q, attend_nearby(&block->ready, q, block->keys, block->values, range));
    FOR_EACH_RUN(run, stage->x, frames) {
        Sum sum = {.x = in_ring(stage->x, run)};
        finish_block(&block->ready, &sum, apply_linear(stream, block->ready.block->out, part_of(mixed, frames, run)));
        if (block + 1 < stage->end)
            admit(block + 1, &sum, run);
        else
            leave_stage(stage, &sum, run);
    }
    discard(stream, mixed);
}

static Tensor noise_for(const Flow *flow, Grid patches, Interval frames) {
    if (present(flow->drawn_noise))
        return frames_of(flow->drawn_noise, frames.first, frames.count);
    return pixel_noise(flow->decoding->stream, flow->decoding->noise, grid_of(frames.first, 0, 0),
                       grid_times(patches, grid_of(1, PATCH_SIDE, PATCH_SIDE)));
}

// The first stage starts from the latent and the last from noise. The others find their frames in the ring.
static void make_entering(Layer *layer, Interval frames) {
    const StageFlow *stage = (StageFlow *)layer;
    const Flow *flow = stage->flow;
    Stream *stream = flow->decoding->stream;
    FOR_EACH_RUN(run, stage->x, frames) {
        Scope scope = begin_scope(stream);
        Sum sum = {.x = in_ring(stage->x, run)};
        if (stage->index == 0)
            apply_into(stream, sum.x, flow->decoder->latent_in, frames_of(flow->latent.x, run.first, run.count));
        if (stage->index == PIXEL_STAGE)
            apply_into(stream, sum.x, flow->decoder->noise_in,
                       pixels_to_patches(stream, noise_for(flow, sum.x.grid, run)));
        admit(stage->blocks, &sum, run);
        end_scope(stream, scope);
    }
}

// ---- Laying the chain out

static void lay_out_stage(StageFlow *stage, Grid clip) {
    const DiffusionDecoder *decoder = stage->flow->decoder;
    const DecoderStage *weights = &decoder->stages[stage->index];
    Stream *stream = stage->flow->decoding->stream;
    BlockSetting setting = block_setting(stream, stage->flow->decoding->seams, decoder, stage->index, clip);
    stage->end = stage->blocks = host_memory(stream, weights->depth * (int64_t)sizeof(BlockFlow));
    if (!stage->blocks)
        return;

    int64_t window = weights->window.frames, kept = window - 1 + stage->entrance.chunk;
    Grid with_margins = grid_of(clip.frames, clip.height, clip.width + 2 * setting.rotation.margin);
    Layer *last = &stage->entrance;
    for (int i = 0; i < weights->depth; i++) {
        BlockFlow *block = stage->end++;
        block->layer = layer_after(last, make_attended, (window - 1) / 2, window);
        block->stage = stage;
        block->ready = ready_block(&setting, &weights->blocks[i]);
        block->keys = new_ring(stream, with_margins, kept, weights->width);
        block->values = new_ring(stream, clip, kept, weights->width);
        last = &block->layer;
    }
    // In the pixel stage it is the context that may come a frame early, and the last block reads it on admission.
    int64_t frames = frames_between(&stage->entrance, last);
    if (stage->index == PIXEL_STAGE) {
        stage->context = new_ring(stream, clip, frames_between(&stage->entrance, last->source), weights->width);
        frames -= stage->entrance.stride - 1;
    }
    stage->x = new_ring(stream, clip, frames, weights->width);
}

void flow_through_diffusion_decoder(const Decoding *decoding) {
    Stream *stream = decoding->stream;
    DiffusionDecoder decoder = load_diffusion_decoder(stream, decoding->vae);
    if (!healthy(stream))
        return;
    Flow flow = {decoding, &decoder, .latent = padded_latent(stream, &decoder, decoding->latent)};
    Grid clip = flow.latent.x.grid;
    int64_t later_strides = LATENT_FRAMES, chunk = decoding->chunk;

    StageFlow stages[DECODER_STAGES];
    Layer entrance = {make_entering, .frames = clip.frames, divide_up(chunk, later_strides), .stride = 1};
    for (int i = 0;; i++) {
        stages[i] = (StageFlow){entrance, &flow, .index = i};
        lay_out_stage(&stages[i], clip);
        if (i == PIXEL_STAGE || !healthy(stream))
            break;
        Grid stride = decoder.stages[i].stride;
        clip = unfolded(clip, stride);
        later_strides /= stride.frames;
        entrance = layer_after_unfolding(&stages[i].end[-1].layer, make_entering, stride.frames,
                                         divide_up(chunk, later_strides));
        if (i + 1 == PIXEL_STAGE)
            entrance.frames = pixel_stage_frames(&decoder, clip.frames, flow.latent.ghost_frames * LATENT_FRAMES);
    }
    if (!healthy(stream))
        return;
    if (decoding->noise->file)
        flow.drawn_noise = pixel_noise(stream, decoding->noise, grid_of(0, 0, 0),
                                       grid_of(entrance.frames, clip.height * PATCH_SIDE, clip.width * PATCH_SIDE));
    flow_until(stream, &stages[PIXEL_STAGE].end[-1].layer, clip_grid(decoding->latent.grid).frames);
}
