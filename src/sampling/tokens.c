#include "sampling/tokens.h"

#include <math.h>

#include "model/audio_vae.h"
#include "model/video_vae.h"
#include "runtime/numbers.h"

// Places one latent frame's tokens, which cover the clip's frames [first, end): seconds in time, pixels in space.
static void place_frame(Span *spans, int64_t token, Grid grid, int64_t first, int64_t end, double frame_rate) {
    for (int64_t row = 0; spans && row < grid.height; row++)
        for (int64_t column = 0; column < grid.width; column++, token++) {
            Span *span = &spans[token * AXES];
            span[TIME] = (Span){(float)first / (float)frame_rate, (float)end / (float)frame_rate};
            span[HEIGHT] = (Span){(float)(row * LATENT_PIXELS), (float)((row + 1) * LATENT_PIXELS)};
            span[WIDTH] = (Span){(float)(column * LATENT_PIXELS), (float)((column + 1) * LATENT_PIXELS)};
        }
}

typedef struct {
    int count;
    float values[1 + MAX_GUIDES];
} MaskLevels;

static int level_of(MaskLevels *levels, float value) {
    int level = 0;
    while (level < levels->count && levels->values[level] != value)
        level++;
    levels->values[level] = value;
    levels->count += level == levels->count;
    return level;
}

static void add_run(TokenRuns *runs, int64_t first, int64_t count) {
    Interval *last = runs->count > 0 ? &runs->each[runs->count - 1] : NULL;
    if (last && last->first + last->count == first)
        last->count += count;
    else if (count > 0)
        runs->each[runs->count++] = (Interval){first, count};
    runs->tokens += count;
}

// Every token but those of the images at full strength. Of several images for frame 0, the last counts.
static TokenRuns denoised_tokens(const Keyframes *keyframes, int64_t video_tokens, int64_t per_frame) {
    int64_t held = 0, next_guide = video_tokens;
    for (int i = 0; i < keyframes->count; i++)
        if (keyframes->each[i].frame == 0)
            held = keyframes->each[i].strength == 1 ? per_frame : 0;
    TokenRuns runs = {0};
    add_run(&runs, held, video_tokens - held);
    for (int i = 0; i < keyframes->count; i++)
        if (keyframes->each[i].frame > 0) {
            add_run(&runs, next_guide, keyframes->each[i].strength == 1 ? 0 : per_frame);
            next_guide += per_frame;
        }
    return runs;
}

Tokens video_tokens(Stream *stream, Tensor latent, double frame_rate, const Keyframes *keyframes, int passes) {
    int64_t per_frame = latent.grid.height * latent.grid.width, count = latent.rows;
    for (int i = 0; i < keyframes->count; i++)
        count += keyframes->each[i].frame > 0 ? per_frame : 0;

    Span *spans = (Span *)host_floats(stream, count * AXES * 2);
    Tokens tokens = {
        .positions = {spans, count, AXES}, .first_frame_tokens = per_frame, .guide_tokens = count - latent.rows};
    tokens.latent = filled(stream, latent.dtype, count, latent.columns, 0);
    Tensor level = filled(stream, I32, passes, count, 0);
    tokens.level = reshaped(level, 1);
    copy_into(stream, rows_of(tokens.latent, 0, latent.rows), latent);
    tokens.clean = keyframes->count > 0 ? copy_as(stream, latent.dtype, tokens.latent) : NO_TENSOR;
    for (int64_t frame = 0; frame < latent.grid.frames; frame++) {
        int64_t end = frame * LATENT_FRAMES + 1;
        place_frame(spans, frame * per_frame, latent.grid, larger(end - LATENT_FRAMES, 0), end, frame_rate);
    }

    MaskLevels levels = {1, {1}};
    int64_t next_guide = latent.rows;
    for (const Keyframe *keyframe = keyframes->each; keyframe < keyframes->each + keyframes->count; keyframe++) {
        int64_t first = keyframe->frame == 0 ? 0 : next_guide;
        copy_into(stream, rows_of(tokens.clean, first, per_frame), keyframe->latent);
        fill(stream, columns_of(level, first, per_frame), (float)level_of(&levels, 1 - keyframe->strength));
        if (keyframe->frame == 0)
            continue;
        place_frame(spans, first, latent.grid, keyframe->frame, keyframe->frame + 1, frame_rate);
        if (keyframes->guide_attention != 1)
            tokens.guides.each[tokens.guides.count++] = (Guide){first, per_frame, keyframes->guide_attention};
        next_guide += per_frame;
    }
    tokens.levels = upload(stream, levels.values, levels.count, 1);
    tokens.denoise_mask = gather(stream, tokens.levels, rows_of(tokens.level, 0, count));
    tokens.denoised = denoised_tokens(keyframes, latent.rows, per_frame);
    return tokens;
}

static float start_of_audio_token(int64_t token) {
    return (float)(larger((token - 1) * MEL_FRAMES_PER_TOKEN + 1, 0) * MEL_HOP) / MEL_RATE;
}

Tokens audio_tokens(Stream *stream, Tensor latent) {
    Span *spans = (Span *)host_floats(stream, latent.rows * 2);
    for (int64_t i = 0; spans && i < latent.rows; i++)
        spans[i] = (Span){start_of_audio_token(i), start_of_audio_token(i + 1)};
    Tokens tokens = {.latent = copy_as(stream, latent.dtype, latent), .positions = {spans, latent.rows, 1}};
    tokens.levels = filled(stream, F32, 1, 1, 1);
    tokens.denoise_mask = repeated(tokens.levels, latent.rows);
    add_run(&tokens.denoised, 0, latent.rows);
    return tokens;
}

// Ties go to the even count, as in Python. The official code can arrive at none; we keep one.
int64_t audio_token_count(int64_t frames, double frame_rate) {
    double tokens_per_second = (double)MEL_RATE / MEL_HOP / MEL_FRAMES_PER_TOKEN;
    return larger(llrint((double)frames / frame_rate * tokens_per_second), 1);
}

static const Guide *guide_holding(const Guides *guides, int64_t token) {
    for (int i = guides->count - 1; i >= 0; i--)
        if (token >= guides->each[i].first)
            return &guides->each[i];
    return NULL;
}

float attention_weight(const Guides *guides, int64_t query, int64_t key) {
    const Guide *a = guide_holding(guides, query), *b = guide_holding(guides, key);
    if (a == b)
        return 1;
    return a && b ? 0 : (a ? a : b)->weight;
}
