// One modality's latent during a stage, as the sequence of tokens that the transformer sees: where each token lies in
// the clip, and how much of it an input image fixes.
#pragma once

#include "model/rope.h"
#include "model/seams.h"

// Runs of neighbouring tokens.
typedef struct {
    int count;
    Interval each[1 + MAX_GUIDES];
    int64_t tokens; // in all of them
} TokenRuns;

typedef struct {
    Tensor latent;       // [tokens, channels]
    Tensor clean;        // the latent before noising, with the images in their places. Absent without images
    Tensor denoise_mask; // F32 [tokens, 1]: 1 for a token that is free, 0 for one that is held to `clean`
    Tensor levels;       // F32 [levels, 1]: the mask's distinct values
    Tensor level;        // I32 [passes * tokens, 1]: which of them each token of a batch has. Video only
    TokenRuns denoised;  // the tokens whose mask is not 0
    Positions positions;
    int64_t first_frame_tokens, guide_tokens;
    Guides guides; // empty unless their attention is weighted
} Tokens;

typedef struct {
    Tensor latent; // of one frame
    int64_t frame; // 0 replaces the first latent frame; any other is appended as a guide
    float strength;
} Keyframe;

typedef struct {
    int count;
    Keyframe each[MAX_GUIDES];
    float guide_attention;
} Keyframes;

// `latent` is on its grid, and is copied.
Tokens video_tokens(Stream *stream, Tensor latent, double frame_rate, const Keyframes *keyframes, int passes);
Tokens audio_tokens(Stream *stream, Tensor latent);

int64_t audio_token_count(int64_t frames, double frame_rate);

// The weight of attention between two tokens, which the guide mask holds the logarithm of.
float attention_weight(const Guides *guides, int64_t query, int64_t key);
