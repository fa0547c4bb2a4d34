// The video VAE's encoder, which turns a conditioning image into latents. It is causal, so one frame is a valid clip.
#include "model/video_vae.h"

// Averages each run of neighbouring channels, leaving `width` of them.
static Tensor average_channels(Stream *stream, Tensor x, int64_t width) {
    int64_t run = x.columns / width;
    Tensor means = linear(stream, reshaped(x, run), filled(stream, F32, 1, run, 1 / (float)run), NO_TENSOR);
    return on_grid(reshaped(means, width), x.grid);
}

static Tensor downsample(Weights weights, Level level, Edges edges, Tensor x) {
    Stream *stream = weights.stream;
    Scope scope = begin_scope(stream);
    int64_t width = x.columns * level.multiplier;
    Convolution layer = load_vae_convolution(weights, "conv", width / grid_volume(level.stride), x.columns, edges);
    if (!healthy(stream))
        return x;
    if (level.stride.frames == 2) // the first frame pairs with itself
        x = pad_with_edges(stream, x, TIME, 1, 0);
    Tensor shortcut = average_channels(stream, space_to_depth(stream, x, level.stride, FRAME_ROW_COLUMN), width);
    Tensor h = space_to_depth(stream, convolve(stream, layer, x), level.stride, FRAME_ROW_COLUMN);
    return end_scope_keeping(stream, scope, add(stream, h, shortcut));
}

Tensor encode_video(Stream *stream, const Seams *seams, const Checkpoint *vae, Tensor pixels) {
    Config config = config_of(vae, vae->diffusion_decoder ? "config.vae.encoder" : "config.vae", stream->error);
    Levels levels = read_levels(config, vae->diffusion_decoder ? "blocks" : "encoder_blocks", "_res");
    int64_t channels = vae_latent_channels(vae, stream->error);
    config_assume(config, "encoder_spatial_padding_mode", "\"zeros\"");
    Edges edges = {.causal = true, .space = read_padding(config, PAD_ZEROS)};
    Weights encoder = vae_weights(stream, vae, "encoder");
    Scope scope = begin_scope(stream);

    Tensor x = pixels_to_patches(stream, pixels);
    Sum sum = {.x = convolve(stream, load_vae_convolution(encoder, "conv_in", channels, x.columns, edges), x)};
    for (int i = 0; i < levels.count && healthy(stream); i++) {
        mark_numbered(stream, AT_LAYER, "level", i);
        Weights weights = within(encoder, "down_blocks.%d", i);
        for (int block = 0; block < levels.each[i].blocks && healthy(stream); block++)
            add_residual(stream, seams, load_residual(weights, block, sum.x.columns, edges), &sum);
        if (levels.each[i].blocks == 0)
            sum.x = replacing(stream, sum.x, downsample(weights, levels.each[i], edges, settle(stream, &sum)));
    }
    mark_place(stream, AT_LAYER, "out");
    x = seams->decoder.normalise(stream, &sum, NORM_SILU);
    x = convolve(stream, load_vae_convolution(encoder, "conv_out", channels + 1, x.columns, edges), x);

    Tensor mean = copy_as(stream, x.dtype, columns_of(x, 0, channels)); // the last channel is a variance, for training
    Statistics statistics = load_statistics(vae_weights(stream, vae, ""), channels);
    return end_scope_keeping(stream, scope, standardise(stream, statistics, mean));
}
