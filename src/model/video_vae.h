// The video VAE, which turns pixels into latents and back. A latent pixel stands for 32 x 32 pixels of 8 frames, except
// in the first latent frame, which stands for the first frame alone.
#pragma once

#include "model/seams.h"

enum { LATENT_FRAMES = 8, LATENT_PIXELS = 32, COLOURS = 3, PATCH_CHANNELS = COLOURS * PATCH_SIDE * PATCH_SIDE };

// What the convolutional networks do before each convolution.
#define NORM_SILU ((PixelNorm){.epsilon = 1e-8f, .silu = true})

Grid latent_grid(Grid clip);
Grid clip_grid(Grid latent);

int64_t vae_latent_channels(const Checkpoint *vae, Error *error);
Weights vae_weights(Stream *stream, const Checkpoint *vae, const char *name); // in its own file or in an all-in-one

// The networks see 4 x 4 pixels as one, with 48 channels.
Tensor pixels_to_patches(Stream *stream, Tensor pixels);
Tensor patches_to_pixels(Stream *stream, Tensor patches);

// Spreads each pixel's channels over a block of pixels. The clip's first frame stays one frame.
Tensor unfold(Stream *stream, Tensor x, Grid block, bool starts_clip);

// Refuses a VAE whose changes of resolution do not add up to the scale above.
bool check_vae_scale(Config config, const char *key, Grid strides);

// A convolutional network is a list of levels. Each is either a stack of residual blocks or a change of resolution.
enum { MAX_LEVELS = 12 };
typedef struct {
    int64_t blocks; // 0 for a change of resolution
    Grid stride;
    int64_t multiplier; // of the channel count, towards the latent
    bool shortcut;      // an upsampler adds its input to its result, as in LTX-2.0
} Level;

typedef struct {
    Convolution first, second;
} Residual;

// Adds whatever is pending, for a reader that is not a norm.
Tensor settle(Stream *stream, Sum *sum);

// Pixels [frames * height * width, 3] in [-1, 1] to a standardised latent.
Tensor encode_video(Stream *stream, const Seams *seams, const Checkpoint *vae, Tensor pixels);

// ---- The video VAE's convolutional decoder: residual blocks, and upsamplers that trade channels for pixels.

typedef struct {
    Level level;
    Residual *blocks;
    Convolution upsampler; // if there are no blocks
} ConvLevel;

typedef struct {
    Statistics statistics;
    Convolution in, out;
    int count;
    ConvLevel levels[MAX_LEVELS]; // from the latent to the pixels
} ConvDecoder;

// Everything stays loaded until the caller's scope ends.
ConvDecoder load_conv_decoder(Stream *stream, const Checkpoint *vae);

// Comes between an upsampler's convolution and `unfold`, and does nothing unless the level has a shortcut. Each pixel
// of the result gets the same pixel of the convolution's input, repeated to fill its channels.
Tensor add_shortcut(Stream *stream, Level level, Tensor result, Tensor input);

// A standardised latent to patches of pixels in about [-1, 1].
Tensor conv_decode(Stream *stream, const Seams *seams, const ConvDecoder *decoder, Tensor latent);

// ---- The latent upscaler: a small convolutional network that doubles a video latent's height and width between the
// stages. See upscaler.c.

// It was trained on raw latents, so it needs the VAE for its statistics. Both latents are standardised.
Tensor upscale_latent(Stream *stream, const Checkpoint *upscaler, const Checkpoint *vae, Tensor latent);
