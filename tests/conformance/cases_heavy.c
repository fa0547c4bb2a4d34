// The cases of the linear layer, convolution and both kinds of exact attention.
//
// Nothing here draws twice within one initialiser or one call's arguments, whose order C leaves to the compiler.
#include "tests/conformance/draws.h"

static Op linear_of(Trial *trial, Grid low, Grid high) {
    Grid shape = grid_size(trial, grid_of(20, 70, 40), low, high);
    int64_t rows = shape.axis[0], channels = tidied(trial, shape.axis[1]), depth = tidied(trial, shape.axis[2]);
    LinearOp op = {.out = any_output(trial, rows, channels)};
    op.x = any_input(trial, rows, depth);
    op.weight = any_weight(trial, channels, depth);
    op.bias = maybe_weight(trial, channels);
    op.pinned = coin(trial);
    return (Op){OP_LINEAR, .linear = op};
}

Op draw_linear_few_rows(Trial *trial) {
    return linear_of(trial, grid_of(1, 270, 1100), grid_of(9, 300, 1300));
}

Op draw_linear_wide(Trial *trial) {
    return linear_of(trial, grid_of(25, 260, 260), grid_of(40, 300, 300));
}

Op draw_linear_many_rows(Trial *trial) {
    return linear_of(trial, grid_of(770, 10, 260), grid_of(800, 20, 280));
}

// Either the whole clip, or some frames from within a longer one. Returns the frames in the input's ring.
static int64_t draw_range(Trial *trial, FrameRange *range, int64_t frames, int64_t reach) {
    *range = (FrameRange){0, frames};
    if (coin(trial))
        return frames;
    range->first = between(trial, 0, 2 * reach + 3);
    range->total = range->first + frames + between(trial, 0, reach);
    return smaller(frames + reach, range->total);
}

static Op convolution_of(Trial *trial, Grid grid, Grid kernel, int64_t channels, int64_t outputs) {
    ConvolutionOp op = {.kernel = kernel, .dilation = between(trial, 1, 3)};
    channels = tidied(trial, channels);
    outputs = tidied(trial, outputs);
    int64_t reach = (kernel.frames - 1) * op.dilation;
    op.before = grid_between(trial, grid_of(0, 0, 0), grid_of(reach, kernel.height - 1, kernel.width - 1));
    op.time_padding = (Padding)between(trial, PAD_ZEROS, PAD_REFLECT);
    op.space_padding = (Padding)between(trial, PAD_ZEROS, PAD_REFLECT);
    Grid ring = grid_of(draw_range(trial, &op.range, grid.frames, reach), grid.height, grid.width);
    op.out = on_grid(any_output(trial, grid_volume(grid), outputs), grid);
    op.x = on_grid(any_input(trial, grid_volume(ring), channels), ring);
    op.weight = any_weight(trial, outputs, channels * grid_volume(kernel));
    op.bias = maybe_weight(trial, outputs);
    return (Op){OP_CONVOLUTION, .convolution = op};
}

Op draw_convolution_video(Trial *trial) {
    Grid grid = grid_size(trial, grid_of(3, 5, 7), grid_of(1, 46, 33), grid_of(2, 48, 35));
    Grid kernel = grid_size(trial, grid_of(3, 3, 3), grid_of(2, 3, 3), grid_of(3, 3, 3));
    int64_t channels = size(trial, 9, 3, 5);
    return convolution_of(trial, grid, kernel, channels, size(trial, 20, 26, 30));
}

Op draw_convolution_deep(Trial *trial) {
    Grid grid = grid_size(trial, grid_of(2, 2, 3), grid_of(2, 2, 4), grid_of(2, 3, 5));
    int64_t channels = size(trial, 40, 33, 40);
    return convolution_of(trial, grid, grid_of(3, 3, 3), channels, size(trial, 20, 150, 170));
}

Op draw_convolution_sound(Trial *trial) {
    Grid grid = grid_of(size(trial, 40, 770, 800), 1, 1);
    Grid kernel = grid_of(size(trial, 11, 9, 11), 1, 1);
    int64_t channels = size(trial, 12, 33, 36);
    return convolution_of(trial, grid, kernel, channels, size(trial, 20, 10, 14));
}

static AttentionOp attention_of(Trial *trial, int64_t queries, int64_t keys) {
    AttentionOp op = {.key_heads = size(trial, 2, 1, 1)};
    op.heads = op.key_heads * between(trial, 1, 2);
    op.heads_first = coin(trial);
    op.scale = (float)between(trial, 1, 30) / 10;
    int64_t head_size = trial->tidy ? 64 << between(trial, 0, 1) : size(trial, 20, 12, 36);
    int64_t stacked = op.heads_first ? op.heads : 1, keys_stacked = op.heads_first ? op.key_heads : 1;
    op.q = any_input(trial, queries * stacked, head_size * op.heads / stacked);
    op.k = any_input(trial, keys * keys_stacked, head_size * op.key_heads / keys_stacked);
    op.v = input_like(trial, op.k);
    op.out = output_like(trial, op.q);
    return op;
}

Op draw_attention_plain(Trial *trial) {
    int64_t queries = size(trial, 40, 530, 560);
    return (Op){OP_ATTENTION, .attention = attention_of(trial, queries, size(trial, 140, 75, 90))};
}

// Each row blocks a run of keys, which may be whole tiles, but never all of them.
static Tensor mask_of(Trial *trial, int64_t queries, int64_t keys) {
    Tensor mask = randomised(trial, any_output(trial, coin(trial) ? queries : 1, keys), -3, 0);
    for (int64_t m = 0; m < mask.rows; m++) {
        int64_t count = between(trial, 0, keys - 1), first = coin(trial) ? 0 : between(trial, 0, keys - count);
        for (int64_t key = first; key < first + count; key++)
            set_element(mask, m, key, -BF16_MAX);
    }
    return mask;
}

Op draw_attention_masked(Trial *trial) {
    int64_t queries = size(trial, 40, 150, 180), keys = size(trial, 140, 260, 280);
    AttentionOp op = attention_of(trial, queries, keys);
    op.mask = mask_of(trial, queries, keys);
    return (Op){OP_ATTENTION, .attention = op};
}

Op draw_attention_causal(Trial *trial) {
    int64_t tokens = size(trial, 80, 200, 230);
    AttentionOp op = attention_of(trial, tokens, tokens);
    op.causal_window = between(trial, 1, tokens + 5);
    op.mask = coin(trial) ? mask_of(trial, tokens, tokens) : NO_TENSOR;
    return (Op){OP_ATTENTION, .attention = op};
}

static Op neighbourhood_of(Trial *trial, Grid grid, Grid window) {
    NeighbourhoodOp op = {.heads = size(trial, 2, 2, 2), .window = window};
    op.key_margin = coin(trial) ? 0 : between(trial, 1, 3);
    op.scale = (float)between(trial, 1, 30) / 10;
    int64_t columns = op.heads * (trial->tidy ? 64 : size(trial, 12, 9, 18));
    Grid ring = grid_of(draw_range(trial, &op.range, grid.frames, window.frames - 1), grid.height,
                        grid.width + 2 * op.key_margin);
    op.q = on_grid(any_input(trial, grid_volume(grid), columns), grid);
    op.k = on_grid(any_input(trial, grid_volume(ring), columns), ring);
    ring.width = coin(trial) ? ring.width : grid.width;
    op.v = on_grid(any_input(trial, grid_volume(ring), columns), ring);
    op.out = output_like(trial, op.q);
    return (Op){OP_NEIGHBOURHOOD, .neighbourhood = op};
}

Op draw_neighbourhood_wide(Trial *trial) {
    Grid grid = grid_size(trial, grid_of(4, 9, 9), grid_of(2, 12, 13), grid_of(2, 13, 15));
    return neighbourhood_of(trial, grid, grid_size(trial, grid_of(3, 7, 7), grid_of(2, 7, 7), grid_of(3, 11, 11)));
}

// Larger than a task of the CPU's kernel, on one axis at a time.
Op draw_neighbourhood_narrow(Trial *trial) {
    Grid most = coin(trial) ? grid_of(1, 2, 70) : grid_of(1, 70, 2);
    Grid grid = grid_between(trial, grid_of(1, 1, 1), most);
    return neighbourhood_of(trial, grid, grid_between(trial, grid_of(1, 1, 1), grid_of(2, 11, 11)));
}

Op draw_neighbourhood_long(Trial *trial) {
    Grid grid = grid_size(trial, grid_of(14, 3, 5), grid_of(33, 3, 5), grid_of(40, 5, 6));
    return neighbourhood_of(trial, grid, grid_size(trial, grid_of(11, 3, 3), grid_of(7, 3, 3), grid_of(11, 3, 3)));
}
