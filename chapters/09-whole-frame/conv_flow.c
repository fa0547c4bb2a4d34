// The convolutional decoder as a flow. Each convolution is a layer, with a ring of its input. The layers of one
// resolution share one more ring, the residual stream, and each block adds to it two frames behind the block before.
#include "chapters/09-whole-frame/flow.h"
#include "model/video_vae.h"

typedef struct ConvLayer ConvLayer;
struct ConvLayer {
    Layer layer;
    const Decoding *decoding;
    ConvLayer *entrance; // to its resolution
    Tensor ring;         // its input; for an entrance, the residual stream
    Convolution convolution;
    Level level; // for an upsampler
};

// ---- Making frames

static Tensor convolved(const ConvLayer *at, Interval frames) {
    return convolve_frames(at->decoding->stream, at->convolution, at->ring, frames, at->layer.frames);
}

static void make_upsampled(Layer *layer, Interval frames) {
    ConvLayer *at = (ConvLayer *)layer;
    Tensor x = convolved(at, frames);
    FOR_EACH_RUN(run, at->ring, frames) {
        add_shortcut(at->decoding->stream, at->level, part_of(x, frames, run), in_ring(at->ring, run));
    }
    unfold_into(at->decoding->stream, at[1].ring, x, frames.first, at->level.stride);
}

// Gives x + update to a layer: as it is to an upsampler, and normalised to any other. The update may be absent.
static void hand_over(const ConvLayer *to, Tensor x, Tensor update, Interval frames) {
    Stream *stream = to->decoding->stream;
    FOR_EACH_RUN(run, to->ring, frames) {
        Tensor out = in_ring(to->ring, run);
        Sum sum = {part_of(x, frames, run), {part_of(update, frames, run)}};
        if (to->layer.make != make_upsampled)
            normalise_into(stream, out, sum, NORM_SILU);
        else if (present(update))
            LAUNCH(stream, COMBINE, combine, {out, sum.x, sum.pending[0], COMBINE_ADD});
        else
            copy_into(stream, out, sum.x);
    }
}

static void hand_over_residual(const ConvLayer *from, Tensor update, Interval frames) {
    Tensor residual = from->entrance->ring;
    FOR_EACH_RUN(run, residual, frames) {
        hand_over(from + 1, in_ring(residual, run), part_of(update, frames, run), run);
    }
    discard(from->decoding->stream, update);
}

static void make_entering(Layer *layer, Interval frames) {
    hand_over_residual((ConvLayer *)layer, NO_TENSOR, frames);
}

static void make_first_half(Layer *layer, Interval frames) {
    ConvLayer *at = (ConvLayer *)layer;
    Tensor h = convolved(at, frames);
    hand_over(at + 1, h, NO_TENSOR, frames);
    discard(at->decoding->stream, h);
}

static void make_second_half(Layer *layer, Interval frames) {
    hand_over_residual((ConvLayer *)layer, convolved((ConvLayer *)layer, frames), frames);
}

static void make_pixels(Layer *layer, Interval frames) {
    ConvLayer *at = (ConvLayer *)layer;
    Tensor patches = convolved(at, frames);
    deliver_patches(at->decoding, patches, grid_of(0, 0, 0));
    discard(at->decoding->stream, patches);
}

// ---- Laying the chain out

typedef struct {
    ConvLayer *last;
    Grid clip; // at the last layer's resolution
    int64_t width;
    int64_t later_strides; // in time
} Chain;

static int64_t frames_ahead(Convolution convolution) {
    return convolution.kernel.frames - 1 - convolution.before.frames;
}

static void append_convolution(Chain *chain, void (*make)(Layer *layer, Interval frames), Convolution convolution) {
    ConvLayer *source = chain->last, *at = ++chain->last;
    *at = (ConvLayer){layer_after(&source->layer, make, frames_ahead(convolution), 0), source->decoding,
                      source->entrance, .convolution = convolution};
    at->ring =
        new_ring(at->decoding->stream, chain->clip, convolution.kernel.frames - 1 + at->layer.chunk, chain->width);
}

// The last layer is an upsampler, and leads to this level's resolution.
static void begin_resolution(Chain *chain, Level level) {
    ConvLayer *source = chain->last, *at = ++chain->last;
    source->level = level;
    chain->clip = unfolded(chain->clip, level.stride);
    chain->width = source->convolution.weight.rows / grid_volume(level.stride);
    chain->later_strides /= level.stride.frames;
    int64_t chunk = divide_up(source->decoding->chunk, chain->later_strides);
    *at = (ConvLayer){layer_after_unfolding(&source->layer, make_entering, level.stride.frames, chunk),
                      source->decoding, .entrance = at};
}

static void end_resolution(Chain *chain, void (*make)(Layer *layer, Interval frames), Convolution convolution) {
    ConvLayer *entrance = chain->last->entrance;
    entrance->ring = new_ring(entrance->decoding->stream, chain->clip,
                              frames_between(&entrance->layer, &chain->last->layer), chain->width);
    append_convolution(chain, make, convolution);
}

void flow_through_conv_decoder(const Decoding *decoding) {
    Stream *stream = decoding->stream;
    ConvDecoder decoder = load_conv_decoder(stream, decoding->vae);
    int64_t layers = 3;
    for (int i = 0; i < decoder.count; i++)
        layers += 2 * larger(decoder.levels[i].level.blocks, 1);
    Chain chain = {host_memory(stream, layers * (int64_t)sizeof(ConvLayer)), decoding->latent.grid,
                   .later_strides = LATENT_FRAMES};
    if (!chain.last)
        return;

    // The latent is a ring that never wraps, and the first convolution an upsampler that keeps the size.
    Layer first = {make_upsampled, .frames = chain.clip.frames, divide_up(decoding->chunk, LATENT_FRAMES)};
    *chain.last = (ConvLayer){first, decoding, .ring = unstandardise(stream, decoder.statistics, decoding->latent),
                              .convolution = decoder.in};
    begin_resolution(&chain, (Level){.stride = grid_of(1, 1, 1)});
    for (const ConvLevel *at = decoder.levels; at < decoder.levels + decoder.count; at++) {
        for (int i = 0; i < at->level.blocks; i++) {
            append_convolution(&chain, make_first_half, at->blocks[i].first);
            append_convolution(&chain, make_second_half, at->blocks[i].second);
        }
        if (at->level.blocks == 0) {
            end_resolution(&chain, make_upsampled, at->upsampler);
            begin_resolution(&chain, at->level);
        }
    }
    end_resolution(&chain, make_pixels, decoder.out);
    flow_until(stream, &chain.last->layer, chain.clip.frames);
}
