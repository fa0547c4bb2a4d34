#include "model/conv_decoder.h"

static ConvLevel load_level(Weights weights, Level level, int64_t width, Edges edges) {
    ConvLevel loaded = {.level = level};
    if (level.blocks == 0) {
        int64_t outputs = width / level.multiplier * grid_volume(level.stride);
        loaded.upsampler = load_vae_convolution(weights, "conv", outputs, width, edges);
        return loaded;
    }
    loaded.blocks = host_memory(weights.stream, level.blocks * (int64_t)sizeof(Residual));
    for (int i = 0; i < level.blocks && healthy(weights.stream); i++)
        loaded.blocks[i] = load_residual(weights, i, width, edges);
    return loaded;
}

ConvDecoder load_conv_decoder(Stream *stream, const Checkpoint *vae) {
    Config config = config_of(vae, "config.vae", stream->error);
    config_assume(config, "causal_decoder", "false");
    config_require(config, "timestep_conditioning", "false");
    Levels levels = read_levels(config, "decoder_blocks", "");
    Edges edges = {.causal = false, .space = read_padding(config, PAD_REFLECT)};
    int64_t channels = vae_latent_channels(vae, stream->error), width = config_size(config, "decoder_base_channels");
    for (int i = 0; i < levels.count; i++)
        width *= levels.each[i].multiplier;

    Weights weights = vae_weights(stream, vae, "decoder");
    ConvDecoder decoder = {load_statistics(vae_weights(stream, vae, ""), channels), .count = levels.count};
    decoder.in = load_vae_convolution(weights, "conv_in", width, channels, edges);
    for (int i = 0; i < levels.count; i++) {
        Level level = levels.each[levels.count - 1 - i];
        decoder.levels[i] = load_level(within(weights, "up_blocks.%d", i), level, width, edges);
        width /= level.multiplier;
    }
    decoder.out = load_vae_convolution(weights, "conv_out", PATCH_CHANNELS, width, edges);
    return decoder;
}

Tensor add_shortcut(Stream *stream, Level level, Tensor result, Tensor input) {
    for (int64_t first = 0; level.shortcut && first < result.columns && healthy(stream); first += input.columns)
        add(stream, columns_of(result, first, input.columns), input);
    return result;
}

Tensor conv_decode(Stream *stream, const Seams *seams, const ConvDecoder *decoder, Tensor latent) {
    if (!healthy(stream))
        return latent;
    Tensor x = unstandardise(stream, decoder->statistics, latent);
    Sum sum = {.x = replacing(stream, x, convolve(stream, decoder->in, x))};
    for (const ConvLevel *at = decoder->levels; at < decoder->levels + decoder->count; at++) {
        mark_numbered(stream, AT_LAYER, "level", at - decoder->levels);
        for (int i = 0; i < at->level.blocks; i++)
            add_residual(stream, seams, at->blocks[i], &sum);
        if (at->level.blocks == 0) {
            x = convolve(stream, at->upsampler, settle(stream, &sum));
            x = replacing(stream, sum.x, add_shortcut(stream, at->level, x, sum.x));
            sum.x = replacing(stream, x, unfold(stream, x, at->level.stride, true));
        }
    }
    mark_place(stream, AT_LAYER, "out");
    x = replacing(stream, sum.x, seams->decoder.normalise(stream, &sum, NORM_SILU));
    return replacing(stream, x, convolve(stream, decoder->out, x));
}
