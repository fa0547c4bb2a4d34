// The numbers that ports of version 1 were compiled with, on a 64-bit host. None may ever change. A release that adds
// an op adds its line here.
#include "harness.h"
#include "ltx2_port.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types
#define IS(expression, value)                                                                                          \
    { #expression, expression, value }
#define SIZE(Type, bytes) IS(sizeof(Type), bytes)

// A field whose type has changed is given an offset of -1.
#define OFFSET(Struct, field, Type)                                                                                    \
    (__builtin_types_compatible_p(__typeof__(((Struct *)0)->field), Type) ? (int64_t)offsetof(Struct, field) : -1)
#define FIELD(Struct, field, Type, offset)                                                                             \
    { #Struct "." #field, OFFSET(Struct, field, Type), offset }

// An op's fields are counted from the start of its own struct: a TENSOR in tensors, and any other MEMBER in bytes.
#define MEMBER(field, Type, offset) FIELD(Op, field, Type, offsetof(Op, tensors) + offset)
#define TENSOR(field, index) MEMBER(field, Tensor, index * sizeof(Tensor))
#define OP(KIND, name, number, tensors, bytes)                                                                         \
    IS(OP_##KIND, number), IS(TENSORS_OF_##KIND, tensors), IS(sizeof(((Op *)0)->name), bytes),                         \
        IS(offsetof(Ltx2Port, name), 144 + 8 * number)
// NOLINTEND(bugprone-macro-parentheses)

#define TENSORS_OF(KIND, name, Arguments, tensors) TENSORS_OF_##KIND = (tensors),
enum { OP_LIST(TENSORS_OF) };
typedef Ltx2Outcome (*Transfer)(void *, void *, const void *, int64_t);

// clang-format off
static const struct {
    const char *what;
    int64_t today, released;
} NUMBERS[] = {
    // Constants
    IS(F32, 0), IS(BF16, 1), IS(I32, 2), IS(U8, 3), IS(I8, 4),
    IS(TIME, 0), IS(HEIGHT, 1), IS(WIDTH, 2), IS(AXES, 3),
    IS(PAD_ZEROS, 0), IS(PAD_REPEAT, 1), IS(PAD_REFLECT, 2),
    IS(KEY_TILE, 64), IS(STATE_EXTRA, 8),
    IS(MAP_SILU, 0), IS(MAP_GELU, 1), IS(MAP_TWICE_SIGMOID, 2), IS(MAP_AFFINE, 3), IS(MAP_CLAMP, 4), IS(MAP_LOG, 5),
        IS(MAP_LEAKY_RELU, 6),
    IS(COMBINE_ADD, 0), IS(COMBINE_SUBTRACT, 1), IS(COMBINE_MULTIPLY, 2), IS(COMBINE_DIVIDE, 3), IS(COMBINE_HYPOT, 4),
        IS(COMBINE_MAXIMUM, 5), IS(COMBINE_MINIMUM, 6),
    IS(MAX_COPY_LOOPS, 7),
    IS(PATCH_SIDE, 4),
    IS(MAX_TERMS, 4),
    IS(MEAN, 0), IS(DEVIATION, 1), IS(MOMENTS, 2),
    IS(MAX_ROTATION, 256), IS(MAX_INT8_DEPTH, 131071),
    IS(TILE_TOKENS, 64), IS(FP4_BLOCK, 16), IS(MAX_QUANTIZED_HEAD, 128), IS(MEAN_SLICE, 128),
    IS(INT8_QUERIES, 0), IS(INT8_KEYS, 1), IS(FP4_QUERIES, 2), IS(FP4_KEYS, 3), IS(FP4_VALUES, 4),
    IS(KEY_BLOCK, 64), IS(QUERY_GROUP, 128),
    IS(LTX2_PORT_VERSION, 1),
    // What ops are made of
    SIZE(Grid, 24), FIELD(Grid, frames, int64_t, 0), FIELD(Grid, height, int64_t, 8), FIELD(Grid, width, int64_t, 16),
    SIZE(Interval, 16), FIELD(Interval, first, int64_t, 0), FIELD(Interval, count, int64_t, 8),
    SIZE(Tensor, 64), FIELD(Tensor, data, void *, 0), FIELD(Tensor, dtype, Dtype, 8), FIELD(Tensor, rows, int64_t, 16),
        FIELD(Tensor, columns, int64_t, 24), FIELD(Tensor, stride, int64_t, 32), FIELD(Tensor, grid, Grid, 40),
    SIZE(FrameRange, 16), FIELD(FrameRange, first, int64_t, 0), FIELD(FrameRange, total, int64_t, 8),
    SIZE(CopyLoop, 24), FIELD(CopyLoop, count, int64_t, 0), FIELD(CopyLoop, out_step, int64_t, 8),
        FIELD(CopyLoop, x_step, int64_t, 16),
    SIZE(Quantized, 128), FIELD(Quantized, scales, Tensor, 0), FIELD(Quantized, codes, Tensor, 64),
    SIZE(HeadLayout, 24), FIELD(HeadLayout, count, int64_t, 0), FIELD(HeadLayout, size, int64_t, 8),
        FIELD(HeadLayout, stacked, bool, 16),
    // The ops
    OP(LINEAR, linear, 0, 4, 264), TENSOR(linear.out, 0), TENSOR(linear.x, 1), TENSOR(linear.weight, 2),
        TENSOR(linear.bias, 3), MEMBER(linear.pinned, bool, 256),
    OP(ROTATE_QUANTIZE, rotate_quantize, 1, 3, 200), TENSOR(rotate_quantize.scales, 0), TENSOR(rotate_quantize.x, 1),
        TENSOR(rotate_quantize.codes, 2), MEMBER(rotate_quantize.group, int64_t, 192),
    OP(INT8_LINEAR, int8_linear, 2, 6, 384), TENSOR(int8_linear.out, 0), MEMBER(int8_linear.x, Quantized, 64),
        MEMBER(int8_linear.weight, Quantized, 192), TENSOR(int8_linear.bias, 5),
    OP(CONVOLUTION, convolution, 3, 4, 336), TENSOR(convolution.out, 0), TENSOR(convolution.x, 1),
        TENSOR(convolution.weight, 2), TENSOR(convolution.bias, 3), MEMBER(convolution.kernel, Grid, 256),
        MEMBER(convolution.before, Grid, 280), MEMBER(convolution.dilation, int64_t, 304),
        MEMBER(convolution.time_padding, Padding, 312), MEMBER(convolution.space_padding, Padding, 316),
        MEMBER(convolution.range, FrameRange, 320),
    OP(ATTENTION, attention, 4, 6, 448), TENSOR(attention.out, 0), TENSOR(attention.q, 1), TENSOR(attention.k, 2),
        TENSOR(attention.v, 3), TENSOR(attention.mask, 4), TENSOR(attention.state, 5),
        MEMBER(attention.heads, int64_t, 384), MEMBER(attention.key_heads, int64_t, 392),
        MEMBER(attention.heads_first, bool, 400), MEMBER(attention.scale, float, 404),
        MEMBER(attention.causal_window, int64_t, 408), MEMBER(attention.queries, Interval, 416),
        MEMBER(attention.keys, Interval, 432),
    OP(BLOCK_MEANS, block_means, 5, 2, 168), TENSOR(block_means.out, 0), TENSOR(block_means.x, 1),
        MEMBER(block_means.heads, int64_t, 128), MEMBER(block_means.heads_first, bool, 136),
        MEMBER(block_means.middle, Interval, 144), MEMBER(block_means.length, int64_t, 160),
    OP(CHOOSE_BLOCKS, choose_blocks, 6, 4, 288), TENSOR(choose_blocks.out, 0), TENSOR(choose_blocks.query_means, 1),
        TENSOR(choose_blocks.key_means, 2), TENSOR(choose_blocks.bias, 3), MEMBER(choose_blocks.heads, int64_t, 256),
        MEMBER(choose_blocks.middle, Interval, 264), MEMBER(choose_blocks.blocks, int64_t, 280),
    OP(SPARSE_ATTENTION, sparse_attention, 7, 9, 624), TENSOR(sparse_attention.out, 0), TENSOR(sparse_attention.q, 1),
        TENSOR(sparse_attention.k, 2), TENSOR(sparse_attention.v, 3), TENSOR(sparse_attention.key_means, 4),
        TENSOR(sparse_attention.value_means, 5), TENSOR(sparse_attention.state, 6), TENSOR(sparse_attention.lists, 7),
        TENSOR(sparse_attention.bias, 8), MEMBER(sparse_attention.heads, int64_t, 576),
        MEMBER(sparse_attention.heads_first, bool, 584), MEMBER(sparse_attention.scale, float, 588),
        MEMBER(sparse_attention.queries, int64_t, 592), MEMBER(sparse_attention.keys, int64_t, 600),
        MEMBER(sparse_attention.middle, Interval, 608),
    OP(NEIGHBOURHOOD, neighbourhood, 8, 4, 320), TENSOR(neighbourhood.out, 0), TENSOR(neighbourhood.q, 1),
        TENSOR(neighbourhood.k, 2), TENSOR(neighbourhood.v, 3), MEMBER(neighbourhood.heads, int64_t, 256),
        MEMBER(neighbourhood.window, Grid, 264), MEMBER(neighbourhood.key_margin, int64_t, 288),
        MEMBER(neighbourhood.scale, float, 296), MEMBER(neighbourhood.range, FrameRange, 304),
    OP(HEAD_MEANS, head_means, 9, 2, 160), TENSOR(head_means.out, 0), TENSOR(head_means.x, 1),
        MEMBER(head_means.heads, HeadLayout, 128), MEMBER(head_means.tokens, int64_t, 152),
    OP(QUANTIZE_TILES, quantize_tiles, 10, 3, 232), TENSOR(quantize_tiles.out, 0), TENSOR(quantize_tiles.x, 1),
        TENSOR(quantize_tiles.means, 2), MEMBER(quantize_tiles.heads, HeadLayout, 192),
        MEMBER(quantize_tiles.tokens, int64_t, 216), MEMBER(quantize_tiles.format, TileFormat, 224),
    OP(INT8_ATTENTION, int8_attention, 11, 6, 432), TENSOR(int8_attention.out, 0), TENSOR(int8_attention.v, 1),
        TENSOR(int8_attention.queries, 2), TENSOR(int8_attention.keys, 3), TENSOR(int8_attention.values, 4),
        TENSOR(int8_attention.state, 5), MEMBER(int8_attention.heads, HeadLayout, 384),
        MEMBER(int8_attention.query_count, int64_t, 408), MEMBER(int8_attention.key_count, int64_t, 416),
        MEMBER(int8_attention.scale, float, 424),
    OP(FP4_ATTENTION, fp4_attention, 12, 6, 432), TENSOR(fp4_attention.out, 0), TENSOR(fp4_attention.v, 1),
        TENSOR(fp4_attention.queries, 2), TENSOR(fp4_attention.keys, 3), TENSOR(fp4_attention.values, 4),
        TENSOR(fp4_attention.state, 5), MEMBER(fp4_attention.heads, HeadLayout, 384),
        MEMBER(fp4_attention.query_count, int64_t, 408), MEMBER(fp4_attention.key_count, int64_t, 416),
        MEMBER(fp4_attention.scale, float, 424),
    OP(NORM, norm, 13, 6, 400), TENSOR(norm.out, 0), TENSOR(norm.x, 1), TENSOR(norm.weight, 2), TENSOR(norm.scale, 3),
        TENSOR(norm.shift, 4), TENSOR(norm.index, 5), MEMBER(norm.group, int64_t, 384),
        MEMBER(norm.epsilon, float, 392), MEMBER(norm.centre, bool, 396),
    OP(GROUP_NORM, group_norm, 14, 4, 272), TENSOR(group_norm.out, 0), TENSOR(group_norm.x, 1),
        TENSOR(group_norm.weight, 2), TENSOR(group_norm.bias, 3), MEMBER(group_norm.groups, int64_t, 256),
        MEMBER(group_norm.epsilon, float, 264),
    OP(MAP, map, 15, 2, 144), TENSOR(map.out, 0), TENSOR(map.x, 1), MEMBER(map.function, MapFunction, 128),
        MEMBER(map.a, float, 132), MEMBER(map.b, float, 136),
    OP(COMBINE, combine, 16, 3, 200), TENSOR(combine.out, 0), TENSOR(combine.x, 1), TENSOR(combine.y, 2),
        MEMBER(combine.function, CombineFunction, 192),
    OP(MULTIPLY_ADD, multiply_add, 17, 5, 328), TENSOR(multiply_add.out, 0), TENSOR(multiply_add.x, 1),
        TENSOR(multiply_add.factor, 2), TENSOR(multiply_add.addend, 3), TENSOR(multiply_add.index, 4),
        MEMBER(multiply_add.offset, float, 320),
    OP(SINUSOIDS, sinusoids, 18, 3, 192), TENSOR(sinusoids.out, 0), TENSOR(sinusoids.positions, 1),
        TENSOR(sinusoids.frequencies, 2),
    OP(ROPE, rope, 19, 3, 200), TENSOR(rope.out, 0), TENSOR(rope.x, 1), TENSOR(rope.table, 2),
        MEMBER(rope.head_size, int64_t, 192),
    OP(VOLUME_ROPE, volume_rope, 20, 3, 240), TENSOR(volume_rope.out, 0), TENSOR(volume_rope.x, 1),
        TENSOR(volume_rope.table, 2), MEMBER(volume_rope.pairs, Grid, 192), MEMBER(volume_rope.origin, Grid, 216),
    OP(COPY, copy, 21, 2, 304), TENSOR(copy.out, 0), TENSOR(copy.x, 1), MEMBER(copy.depth, int, 128),
        MEMBER(copy.loops, CopyLoop[7], 136),
    OP(GATHER, gather, 22, 3, 192), TENSOR(gather.out, 0), TENSOR(gather.table, 1), TENSOR(gather.indices, 2),
    OP(WIDEN_FP8, widen_fp8, 23, 3, 192), TENSOR(widen_fp8.out, 0), TENSOR(widen_fp8.codes, 1),
        TENSOR(widen_fp8.scale, 2),
    OP(FILL, fill, 24, 1, 72), TENSOR(fill.out, 0), MEMBER(fill.value, float, 64),
    OP(NOISE, noise, 25, 1, 96), TENSOR(noise.out, 0), MEMBER(noise.key, uint64_t, 64),
        MEMBER(noise.origin, Grid, 72),
    OP(LERP, lerp, 26, 4, 256), TENSOR(lerp.out, 0), TENSOR(lerp.from, 1), TENSOR(lerp.to, 2), TENSOR(lerp.weight, 3),
    OP(PREDICT, predict, 27, 5, 328), TENSOR(predict.out, 0), TENSOR(predict.latent, 1), TENSOR(predict.velocity, 2),
        TENSOR(predict.denoise_mask, 3), TENSOR(predict.sigmas, 4), MEMBER(predict.sigma, float, 320),
    OP(EULER, euler, 28, 5, 328), TENSOR(euler.out, 0), TENSOR(euler.latent, 1), TENSOR(euler.x0, 2),
        TENSOR(euler.noise, 3), TENSOR(euler.sigmas, 4), MEMBER(euler.sigma, float, 320),
        MEMBER(euler.next, float, 324),
    OP(WEIGHTED_SUM, weighted_sum, 29, 6, 400), TENSOR(weighted_sum.out, 0), MEMBER(weighted_sum.terms, Tensor[4], 64),
        TENSOR(weighted_sum.weights_on_device, 5), MEMBER(weighted_sum.weights, float[4], 384),
    OP(MOMENTS, moments, 30, 2, 128), TENSOR(moments.out, 0), TENSOR(moments.x, 1),
    OP(RESAMPLE, resample, 31, 3, 216), TENSOR(resample.out, 0), TENSOR(resample.x, 1), TENSOR(resample.filter, 2),
        MEMBER(resample.up, bool, 192), MEMBER(resample.ratio, int64_t, 200), MEMBER(resample.offset, int64_t, 208),
    OP(SNAKE, snake, 32, 4, 256), TENSOR(snake.out, 0), TENSOR(snake.x, 1), TENSOR(snake.alpha, 2),
        TENSOR(snake.beta, 3),
    OP(ADD_NORM, add_norm, 33, 7, 456), TENSOR(add_norm.out, 0), TENSOR(add_norm.x, 1),
        MEMBER(add_norm.updates, Tensor[2], 128), TENSOR(add_norm.weight, 4), TENSOR(add_norm.factor, 5),
        TENSOR(add_norm.shift, 6), MEMBER(add_norm.epsilon, float, 448), MEMBER(add_norm.silu, bool, 452),
        MEMBER(add_norm.rounds_once, bool, 453),
    OP(NORM_ROPE, norm_rope, 34, 4, 320), TENSOR(norm_rope.out, 0), TENSOR(norm_rope.x, 1), TENSOR(norm_rope.weight, 2),
        TENSOR(norm_rope.table, 3), MEMBER(norm_rope.pairs, Grid, 256), MEMBER(norm_rope.origin, Grid, 280),
        MEMBER(norm_rope.epsilon, float, 304), MEMBER(norm_rope.gain, float, 308),
        MEMBER(norm_rope.rounds_once, bool, 312),
    OP(SWIGLU, swiglu, 35, 3, 192), TENSOR(swiglu.out, 0), TENSOR(swiglu.gates, 1), TENSOR(swiglu.values, 2),
    OP(GATED_LINEAR, gated_linear, 36, 4, 256), TENSOR(gated_linear.out, 0), TENSOR(gated_linear.x, 1),
        TENSOR(gated_linear.gate, 2), TENSOR(gated_linear.up, 3),
    OP(BLEND_PATCHES, blend_patches, 37, 5, 344), TENSOR(blend_patches.out, 0), TENSOR(blend_patches.tile, 1),
        MEMBER(blend_patches.weights, Tensor[3], 128), MEMBER(blend_patches.origin, Grid, 320),
    OP(TAKE_FRAME, take_frame, 38, 2, 152), TENSOR(take_frame.out, 0), TENSOR(take_frame.canvas, 1),
        MEMBER(take_frame.origin, Grid, 128),
    OP(BLEND, blend, 39, 5, 344), TENSOR(blend.out, 0), TENSOR(blend.tile, 1), MEMBER(blend.weights, Tensor[3], 128),
        MEMBER(blend.origin, Grid, 320),
    OP(YUV, yuv, 40, 3, 192), TENSOR(yuv.out, 0), TENSOR(yuv.rgb, 1), TENSOR(yuv.alarm, 2),
    // The port
    SIZE(Ltx2Outcome, 16), FIELD(Ltx2Outcome, declined, const char *, 0), FIELD(Ltx2Outcome, failed, const char *, 8),
    FIELD(Ltx2Port, version, uint32_t, 0), FIELD(Ltx2Port, bytes, uint32_t, 4), FIELD(Ltx2Port, name, const char *, 8),
        FIELD(Ltx2Port, state, void *, 16), FIELD(Ltx2Port, open, Ltx2Outcome (*)(void **), 24),
        FIELD(Ltx2Port, close, void (*)(void *), 32),
        FIELD(Ltx2Port, reserve, Ltx2Outcome (*)(void *, int64_t, void **), 40), FIELD(Ltx2Port, upload, Transfer, 48),
        FIELD(Ltx2Port, download, Transfer, 56), FIELD(Ltx2Port, wait, Ltx2Outcome (*)(void *), 64),
        FIELD(Ltx2Port, available_bytes, int64_t (*)(void *), 72),
    // What has since gone into its spare slots, which an older port leaves NULL
    FIELD(Ltx2Port, allocate, Ltx2Outcome (*)(void *, int64_t, void **), 80),
        FIELD(Ltx2Port, release, void (*)(void *, void *), 88), FIELD(Ltx2Port, largest_block, int64_t (*)(void *), 96),
        FIELD(Ltx2Port, mark_constant, Ltx2Outcome (*)(void *, const Tensor *), 104),
        FIELD(Ltx2Port, unmark_constant, void (*)(void *, const Tensor *), 112),
};
// clang-format on

TEST(offsets_sizes_and_values_are_as_released) {
    for (int i = 0; i < COUNT(NUMBERS); i++)
        ck_assert_msg(NUMBERS[i].today == NUMBERS[i].released,
                      "%s was %jd and is now %jd. Ports that are already built rely on it, so add a new op instead",
                      NUMBERS[i].what, NUMBERS[i].released, NUMBERS[i].today);
    ck_assert(BF16_MAX == 0x1.fep127f && POOLED_BIAS == 4.15888308f);
}

// A port has its own copy of this inline function.
TEST(tiles_are_laid_out_as_released, .runs = FP4_VALUES + 1) {
    static const TileLayout FOR_HEADS_OF_100[] = {
        [INT8_QUERIES] = {112, 64, 0, 64, 0, 0, 7168, 7424, 7552},
        [INT8_KEYS] = {112, 64, 0, 0, 0, 0, 7168, 7168, 7296},
        [FP4_QUERIES] = {112, 1, 448, 64, 3584, 4032, 4144, 4400, 4480},
        [FP4_KEYS] = {112, 64, 448, 0, 3584, 4032, 11200, 11200, 11264},
        [FP4_VALUES] = {112, 0, 448, 0, 3584, 4032, 4032, 4032, 4096},
    };
    TileLayout layout = tile_layout((TileFormat)_i, 100);
    ck_assert_mem_eq(&layout, &FOR_HEADS_OF_100[_i], sizeof layout);
}
