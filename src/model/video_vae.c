#include "model/video_vae.h"

#include <stdio.h>

#include "runtime/numbers.h"

Grid latent_grid(Grid clip) {
    return grid_of((clip.frames - 1) / LATENT_FRAMES + 1, clip.height / LATENT_PIXELS, clip.width / LATENT_PIXELS);
}

Grid clip_grid(Grid latent) {
    return grid_of((latent.frames - 1) * LATENT_FRAMES + 1, latent.height * LATENT_PIXELS,
                   latent.width * LATENT_PIXELS);
}

int64_t vae_latent_channels(const Checkpoint *vae, Error *error) {
    return config_size(config_of(vae, "config.vae", error),
                       vae->diffusion_decoder ? "encoder.out_channels" : "latent_channels");
}

Weights vae_weights(Stream *stream, const Checkpoint *vae, const char *name) {
    return within(weights_of(stream, vae, vae->kind == KIND_ALL_IN_ONE ? "vae" : ""), "%s", name);
}

Tensor pixels_to_patches(Stream *stream, Tensor pixels) {
    return space_to_depth(stream, pixels, grid_of(1, PATCH_SIDE, PATCH_SIDE), FRAME_COLUMN_ROW);
}

Tensor patches_to_pixels(Stream *stream, Tensor patches) {
    return depth_to_space(stream, patches, grid_of(1, PATCH_SIDE, PATCH_SIDE), FRAME_COLUMN_ROW);
}

Tensor unfold(Stream *stream, Tensor x, Grid block, bool starts_clip) {
    x = depth_to_space(stream, x, block, FRAME_ROW_COLUMN);
    int64_t dropped = starts_clip ? block.frames - 1 : 0;
    return frames_of(x, dropped, x.grid.frames - dropped);
}

bool check_vae_scale(Config config, const char *key, Grid strides) {
    bool matches = same_grid(strides, grid_of(LATENT_FRAMES, LATENT_PIXELS / PATCH_SIDE, LATENT_PIXELS / PATCH_SIDE));
    return config_check(config, key, matches, "steps that together scale by 8 frames and 32 pixels");
}

static Level read_level(Config entry, const char *suffix) {
    static const struct {
        const char *name;
        Grid stride;
    } CHANGES[] = {{"space", {{1, 2, 2}}}, {"time", {{2, 1, 1}}}, {"all", {{2, 2, 2}}}};

    Config kind = config_item(entry, 0), settings = config_item(entry, 1);
    for (int i = 0; i < COUNT(CHANGES); i++) {
        char name[32];
        snprintf(name, sizeof name, "\"compress_%s%s\"", CHANGES[i].name, suffix);
        if (!config_is(kind, "", name))
            continue;
        bool shortcut = config_switch(settings, "residual", false);
        config_check(settings, "residual", !shortcut || config_is(kind, "", "\"compress_all\""), "false");
        int64_t multiplier = config_size_or(settings, "multiplier", 1);
        bool modest = config_check(settings, "multiplier", multiplier <= 2, "1 or 2");
        return (Level){0, CHANGES[i].stride, modest ? multiplier : 1, shortcut};
    }
    config_require(kind, "", "\"res_x\"");
    return (Level){config_size_up_to(settings, "num_layers", MAX_DEPTH_SETTING), grid_of(1, 1, 1), .multiplier = 1};
}

Levels read_levels(Config config, const char *key, const char *suffix) {
    config_require(config, "patch_size", "4");
    config_assume(config, "norm_layer", "\"pixel_norm\"");
    Levels levels = {.count = config_length(config, key, MAX_LEVELS)};
    Grid strides = grid_of(1, 1, 1);
    for (int i = 0; i < levels.count; i++) {
        levels.each[i] = read_level(config_item(config_in(config, key), i), suffix);
        strides = grid_times(strides, levels.each[i].stride);
    }
    return check_vae_scale(config, key, strides) ? levels : (Levels){0};
}

Padding read_padding(Config config, Padding otherwise) {
    const char *key = "spatial_padding_mode";
    bool zeros = config_is(config, key, "\"zeros\""), reflect = config_is(config, key, "\"reflect\"");
    config_check(config, key, zeros || reflect || !json_at(config.node, key), "\"zeros\" or \"reflect\"");
    return zeros ? PAD_ZEROS : reflect ? PAD_REFLECT : otherwise;
}

Convolution load_vae_convolution(Weights weights, const char *name, int64_t outputs, int64_t inputs, Edges edges) {
    Convolution layer =
        load_convolution(within(weights, "%s", name), "conv", SHAPE(outputs, inputs, 3, 3, 3), WITH_BIAS);
    layer.time_padding = PAD_REPEAT;
    layer.space_padding = edges.space;
    layer.before.frames = edges.causal ? 2 : 1;
    return layer;
}

Residual load_residual(Weights level, int index, int64_t width, Edges edges) {
    Weights block = within(level, "res_blocks.%d", index);
    Convolution first = load_vae_convolution(block, "conv1", width, width, edges);
    return (Residual){first, load_vae_convolution(block, "conv2", width, width, edges)};
}

void add_residual(Stream *stream, const Seams *seams, Residual block, Sum *sum) {
    Tensor h = seams->decoder.normalise(stream, sum, NORM_SILU);
    h = replacing(stream, h, convolve(stream, block.first, h));
    h = replacing(stream, h, seams->decoder.normalise(stream, &(Sum){.x = h}, NORM_SILU));
    seams->decoder.add(stream, sum, replacing(stream, h, convolve(stream, block.second, h)));
}

Tensor settle(Stream *stream, Sum *sum) {
    for (int i = 0; i < COUNT(sum->pending) && present(sum->pending[i]); i++) {
        add(stream, sum->x, sum->pending[i]);
        sum->pending[i] = replacing(stream, sum->pending[i], NO_TENSOR);
    }
    return sum->x;
}
