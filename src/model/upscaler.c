#include "model/video_vae.h"

static Tensor run_convolution(Weights weights, const char *name, int64_t outputs, Tensor x) {
    return convolve(weights.stream, load_convolution(weights, name, SHAPE(outputs, x.columns, 3, 3, 3), WITH_BIAS), x);
}

static Tensor run_group_norm(Weights weights, const char *name, Tensor x) {
    weights = within(weights, "%s", name);
    Tensor weight = load_weight(weights, "weight", SHAPE(x.columns));
    Tensor bias = load_weight(weights, "bias", SHAPE(x.columns));
    LAUNCH(weights.stream, GROUP_NORM, group_norm, {x, x, weight, bias, .groups = 32, .epsilon = 1e-5f});
    return x;
}

static void run_blocks(Weights weights, const char *name, int64_t count, Tensor x) {
    Stream *stream = weights.stream;
    for (int i = 0; i < count && healthy(stream); i++) {
        mark_numbered(stream, AT_LAYER, name, i);
        Scope scope = begin_scope(stream);
        Weights block = within(weights, "%s.%d", name, i);
        Tensor h = silu(stream, run_group_norm(block, "norm1", run_convolution(block, "conv1", x.columns, x)));
        h = run_group_norm(block, "norm2", run_convolution(block, "conv2", x.columns, h));
        silu(stream, add(stream, x, h));
        end_scope(stream, scope);
    }
    mark_place(stream, AT_LAYER, NULL);
}

// LTX-2.0's "rational resampler" goes up by one whole number and down by another. For 2 / 1 only its name differs.
static Tensor double_size(Weights weights, Config config, Tensor x) {
    const char *name = config_switch(config, "rational_resampler", false) ? "upsampler.conv" : "upsampler.0";
    Convolution layer = load_convolution(weights, name, SHAPE(4 * x.columns, x.columns, 3, 3), WITH_BIAS);
    layer.kernel = grid_of(1, 3, 3); // frame by frame
    layer.before = grid_of(0, 1, 1);
    return depth_to_space(weights.stream, convolve(weights.stream, layer, x), grid_of(1, 2, 2), FRAME_ROW_COLUMN);
}

Tensor upscale_latent(Stream *stream, const Checkpoint *upscaler, const Checkpoint *vae, Tensor latent) {
    Config config = config_of(upscaler, "config", stream->error);
    config_assume(config, "dims", "3");
    int64_t width = config_size(config, "mid_channels"), blocks = config_size(config, "num_blocks_per_stage");
    Weights weights = weights_of(stream, upscaler, "");
    Scope scope = begin_scope(stream);
    Statistics statistics = load_statistics(vae_weights(stream, vae, ""), latent.columns);

    Tensor x = run_convolution(weights, "initial_conv", width, unstandardise(stream, statistics, latent));
    silu(stream, run_group_norm(weights, "initial_norm", x));
    run_blocks(weights, "res_blocks", blocks, x);
    x = double_size(weights, config, x);
    run_blocks(weights, "post_upsample_res_blocks", blocks, x);
    x = run_convolution(weights, "final_conv", latent.columns, x);
    return end_scope_keeping(stream, scope, standardise(stream, statistics, x));
}
