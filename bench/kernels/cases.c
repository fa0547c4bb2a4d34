// The ops to time. Widths, head sizes and windows are those of the released LTX-2.5; rows are cut so that each op takes
// a fraction of a second.
#include "bench/kernels/bench.h"

#include <math.h>

#include "devices/port/port.h"
#include "kernels/shared/elements.h"

// ---- Operands

// Random, because a card draws less power on zeros and then runs faster. The bytes are those of bf16 numbers from -1 to
// 1, and so are also f32 numbers of that size. Each operand starts at another place in the pattern.
static Tensor operand_of(Stream *stream, Dtype dtype, Grid grid, int64_t columns) {
    enum { PIECE_BYTES = 1 << 22 };
    static uint16_t pattern[PIECE_BYTES];
    for (int i = pattern[0] ? COUNT(pattern) : 0; i < COUNT(pattern); i++)
        pattern[i] = float_to_bf16((float)(scramble((uint64_t)i + 1) >> 48) / 32768 - 1);
    Tensor tensor = new_volume(stream, dtype, grid, columns);
    const uint16_t *piece = pattern + scramble((uintptr_t)tensor.data) % (PIECE_BYTES / 2);
    for (int64_t at = 0; at < tensor_bytes(tensor) && healthy(stream); at += PIECE_BYTES)
        stream->device->upload(stream->device, (void *)((uintptr_t)tensor.data + (uintptr_t)at), piece,
                               smaller(PIECE_BYTES, tensor_bytes(tensor) - at), stream->error);
    return tensor;
}

// For an operand that cannot be just any numbers.
static Tensor made_by(Stream *stream, Op op) {
    launch(stream, op);
    return op.tensors[0];
}

static Tensor matrix(Stream *stream, int64_t rows, int64_t columns) {
    return operand_of(stream, BF16, grid_of(rows, 1, 1), columns);
}

static Tensor rows(Stream *stream, const BenchCase *sizes) {
    return operand_of(stream, BF16, sizes->grid, sizes->width);
}

// ---- Ops

static Op linear(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_LINEAR,
                .linear = {operand_of(stream, BF16, sizes->grid, sizes->outputs), rows(stream, sizes),
                           matrix(stream, sizes->outputs, sizes->width), .bias = matrix(stream, 1, sizes->outputs)}};
}

static Quantized quantized(Stream *stream, Grid grid, int64_t columns) {
    return (Quantized){operand_of(stream, F32, grid, 1), operand_of(stream, I8, grid, columns)};
}

static Op rotate_quantize(Stream *stream, const BenchCase *sizes) {
    Quantized out = quantized(stream, sizes->grid, sizes->width);
    int64_t group = sizes->width % MAX_ROTATION ? MAX_ROTATION / 4 : MAX_ROTATION;
    return (Op){OP_ROTATE_QUANTIZE, .rotate_quantize = {out.scales, rows(stream, sizes), out.codes, group}};
}

static Op int8_linear(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_INT8_LINEAR, .int8_linear = {operand_of(stream, BF16, sizes->grid, sizes->outputs),
                                                quantized(stream, sizes->grid, sizes->width),
                                                quantized(stream, grid_of(sizes->outputs, 1, 1), sizes->width),
                                                matrix(stream, 1, sizes->outputs)}};
}

static Op gated_linear(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_GATED_LINEAR, .gated_linear = {operand_of(stream, BF16, sizes->grid, sizes->outputs),
                                                  rows(stream, sizes), matrix(stream, sizes->outputs, sizes->width),
                                                  matrix(stream, sizes->outputs, sizes->width)}};
}

static Op convolution(Stream *stream, const BenchCase *sizes) {
    Grid kernel = sizes->window;
    return (Op){OP_CONVOLUTION,
                .convolution = {operand_of(stream, BF16, sizes->grid, sizes->outputs), rows(stream, sizes),
                                matrix(stream, sizes->outputs, sizes->width * grid_volume(kernel)),
                                matrix(stream, 1, sizes->outputs), kernel,
                                grid_of(kernel.frames / 2, kernel.height / 2, kernel.width / 2), .dilation = 1,
                                .time_padding = PAD_REPEAT, .range = {0, sizes->grid.frames}}};
}

static Op attention(Stream *stream, const BenchCase *sizes) {
    int64_t heads = sizes->width / sizes->head_size;
    return (Op){OP_ATTENTION,
                .attention = {rows(stream, sizes), rows(stream, sizes), matrix(stream, sizes->keys, sizes->width),
                              matrix(stream, sizes->keys, sizes->width), .heads = heads, .key_heads = heads,
                              .scale = 1 / sqrtf((float)sizes->head_size)}};
}

static Op masked_attention(Stream *stream, const BenchCase *sizes) {
    Op op = attention(stream, sizes);
    op.attention.mask = matrix(stream, grid_volume(sizes->grid), sizes->keys);
    return op;
}

static Op causal_attention(Stream *stream, const BenchCase *sizes) {
    Op op = attention(stream, sizes);
    op.attention.causal_window = sizes->keys;
    return op;
}

// The clip has 32 latent frames, less a little where that makes them whole blocks.
static Interval middle_of(const BenchCase *sizes) {
    int64_t frame = sizes->keys / 32 / KEY_BLOCK * KEY_BLOCK;
    return (Interval){frame, sizes->keys - 2 * frame};
}

static Op means_of(Stream *stream, const BenchCase *sizes, Tensor x, int64_t length) {
    int64_t heads = sizes->width / sizes->head_size;
    Tensor means = matrix(stream, heads * runs_within(middle_of(sizes), length).count, sizes->head_size);
    return (Op){OP_BLOCK_MEANS, .block_means = {means, x, heads, false, middle_of(sizes), length}};
}

static Op block_means(Stream *stream, const BenchCase *sizes) {
    return means_of(stream, sizes, rows(stream, sizes), KEY_BLOCK);
}

static Op choice_for(Stream *stream, const BenchCase *sizes, AttentionOp dense) {
    ChooseBlocksOp op = {.heads = dense.heads, .middle = middle_of(sizes), .blocks = divide_up(sizes->keys, KEY_BLOCK)};
    int64_t within = runs_within(op.middle, KEY_BLOCK).count;
    op.query_means = made_by(stream, means_of(stream, sizes, dense.q, QUERY_GROUP));
    op.key_means = made_by(stream, means_of(stream, sizes, dense.k, KEY_BLOCK));
    op.out = operand_of(stream, I32, op.query_means.grid, op.blocks - within * 3 / 4);
    op.bias = operand_of(stream, F32, op.query_means.grid, round_up(within, KEY_BLOCK));
    return (Op){OP_CHOOSE_BLOCKS, .choose_blocks = op};
}

static Op choose_blocks(Stream *stream, const BenchCase *sizes) {
    return choice_for(stream, sizes, attention(stream, sizes).attention);
}

static Op sparse_attention(Stream *stream, const BenchCase *sizes) {
    AttentionOp dense = attention(stream, sizes).attention;
    Op choice = choice_for(stream, sizes, dense);
    Tensor lists = made_by(stream, choice);
    Tensor value_means = made_by(stream, means_of(stream, sizes, dense.v, KEY_BLOCK));
    return (Op){OP_SPARSE_ATTENTION,
                .sparse_attention = {dense.out, dense.q, dense.k, dense.v, choice.choose_blocks.key_means, value_means,
                                     NO_TENSOR, lists, choice.choose_blocks.bias, dense.heads, false, dense.scale,
                                     sizes->keys, sizes->keys, middle_of(sizes)}};
}

static HeadLayout heads_of(const BenchCase *sizes) {
    return (HeadLayout){.count = sizes->width / sizes->head_size, .size = sizes->head_size};
}

static Tensor means(Stream *stream, const BenchCase *sizes) {
    return operand_of(stream, F32, grid_of(heads_of(sizes).count, 1, 1), sizes->head_size);
}

static Op head_means(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_HEAD_MEANS,
                .head_means = {means(stream, sizes), rows(stream, sizes), heads_of(sizes), grid_volume(sizes->grid)}};
}

static Op quantize_tiles(Stream *stream, const BenchCase *sizes, TileFormat format) {
    int64_t tokens = grid_volume(sizes->grid);
    Grid tiles = grid_of(heads_of(sizes).count * tiles_for(tokens), 1, 1);
    return (Op){OP_QUANTIZE_TILES,
                .quantize_tiles = {operand_of(stream, U8, tiles, tile_layout(format, sizes->head_size).bytes),
                                   rows(stream, sizes), means(stream, sizes), heads_of(sizes), tokens, format}};
}

#define QUANTIZING(name, format)                                                                                       \
    static Op name(Stream *stream, const BenchCase *sizes) {                                                           \
        return quantize_tiles(stream, sizes, format);                                                                  \
    }
QUANTIZING(int8_queries, INT8_QUERIES)
QUANTIZING(int8_keys, INT8_KEYS)
QUANTIZING(fp4_queries, FP4_QUERIES)
QUANTIZING(fp4_keys, FP4_KEYS)
QUANTIZING(fp4_values, FP4_VALUES)

static Tensor tiles(Stream *stream, const BenchCase *sizes, TileFormat format) {
    return made_by(stream, quantize_tiles(stream, sizes, format));
}

static Op int8_attention(Stream *stream, const BenchCase *sizes) {
    int64_t tokens = grid_volume(sizes->grid);
    return (Op){OP_INT8_ATTENTION,
                .int8_attention = {rows(stream, sizes), rows(stream, sizes), tiles(stream, sizes, INT8_QUERIES),
                                   tiles(stream, sizes, INT8_KEYS), .heads = heads_of(sizes), tokens, tokens,
                                   1 / sqrtf((float)sizes->head_size)}};
}

static Op fp4_attention(Stream *stream, const BenchCase *sizes) {
    int64_t tokens = grid_volume(sizes->grid);
    return (Op){OP_FP4_ATTENTION,
                .fp4_attention = {rows(stream, sizes), means(stream, sizes), tiles(stream, sizes, FP4_QUERIES),
                                  tiles(stream, sizes, FP4_KEYS), tiles(stream, sizes, FP4_VALUES),
                                  .heads = heads_of(sizes), tokens, tokens, 1 / sqrtf((float)sizes->head_size)}};
}

static Op neighbourhood(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_NEIGHBOURHOOD,
                .neighbourhood = {rows(stream, sizes), rows(stream, sizes), rows(stream, sizes), rows(stream, sizes),
                                  sizes->width / sizes->head_size, sizes->window,
                                  .scale = 1 / sqrtf((float)sizes->head_size), .range = {0, sizes->grid.frames}}};
}

static Op norm(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_NORM, .norm = {rows(stream, sizes), rows(stream, sizes), matrix(stream, 1, sizes->head_size),
                                  .group = sizes->head_size, .epsilon = 1e-6f}};
}

static Op modulated_norm(Stream *stream, const BenchCase *sizes) {
    Op op = norm(stream, sizes);
    op.norm.weight = NO_TENSOR;
    op.norm.scale = repeated(matrix(stream, 1, sizes->width), op.norm.x.rows);
    op.norm.shift = repeated(matrix(stream, 1, sizes->width), op.norm.x.rows);
    return op;
}

static Op group_norm(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_GROUP_NORM, .group_norm = {rows(stream, sizes), rows(stream, sizes), matrix(stream, 1, sizes->width),
                                              matrix(stream, 1, sizes->width), sizes->width / sizes->head_size, 1e-5f}};
}

static Op add(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_COMBINE, .combine = {rows(stream, sizes), rows(stream, sizes), rows(stream, sizes), COMBINE_ADD}};
}

static Op heads_first(Stream *stream, const BenchCase *sizes) {
    int64_t tokens = grid_volume(sizes->grid), size = sizes->head_size;
    return (Op){OP_COPY,
                .copy = {rows(stream, sizes),
                         rows(stream, sizes),
                         3,
                         {{sizes->width / size, tokens * size, size}, {tokens, size, sizes->width}, {size, 1, 1}}}};
}

static Op gather(Stream *stream, const BenchCase *sizes) {
    Tensor zeros = made_by(stream, (Op){OP_FILL, .fill = {operand_of(stream, I32, sizes->grid, 1), 0}});
    return (Op){OP_GATHER, .gather = {rows(stream, sizes), matrix(stream, 1, sizes->width), zeros}};
}

static Op fill(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_FILL, .fill = {rows(stream, sizes), 1}};
}

static Op lerp(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_LERP, .lerp = {rows(stream, sizes), rows(stream, sizes), rows(stream, sizes),
                                  operand_of(stream, F32, sizes->grid, 1)}};
}

static Op predict(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_PREDICT, .predict = {rows(stream, sizes), rows(stream, sizes), rows(stream, sizes),
                                        operand_of(stream, F32, sizes->grid, 1), .sigma = 1}};
}

static Op euler(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_EULER,
                .euler = {rows(stream, sizes), rows(stream, sizes), rows(stream, sizes), .sigma = 1, .next = 0.5f}};
}

static Op weighted_sum(Stream *stream, const BenchCase *sizes) {
    WeightedSumOp op = {rows(stream, sizes), .weights = {6, -2, -1, -2}};
    for (int i = 0; i < MAX_TERMS; i++)
        op.terms[i] = rows(stream, sizes);
    return (Op){OP_WEIGHTED_SUM, .weighted_sum = op};
}

static Op moments(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_MOMENTS, .moments = {operand_of(stream, F32, grid_of(1, 1, 1), MOMENTS), rows(stream, sizes)}};
}

static Op sinusoids(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_SINUSOIDS, .sinusoids = {rows(stream, sizes), operand_of(stream, F32, sizes->grid, AXES),
                                            operand_of(stream, F32, grid_of(1, 1, 1), sizes->width / 2)}};
}

static Op volume_rope(Stream *stream, const BenchCase *sizes) {
    int64_t pairs = sizes->head_size / 2;
    return (Op){OP_VOLUME_ROPE,
                .volume_rope = {rows(stream, sizes), rows(stream, sizes), matrix(stream, 1024, 2 * pairs),
                                .pairs = grid_of(pairs / 4, pairs / 8 * 3, pairs / 8 * 3)}};
}

static Op add_norm(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_ADD_NORM, .add_norm = {rows(stream, sizes),
                                          rows(stream, sizes),
                                          {rows(stream, sizes)},
                                          matrix(stream, 1, sizes->width),
                                          matrix(stream, 1, sizes->width),
                                          matrix(stream, 1, sizes->width),
                                          1e-6f,
                                          .rounds_once = true}};
}

static Op norm_rope(Stream *stream, const BenchCase *sizes) {
    VolumeRopeOp rope = volume_rope(stream, sizes).volume_rope;
    return (Op){OP_NORM_ROPE, .norm_rope = {rope.out, rope.x, matrix(stream, 1, sizes->head_size),
                                            operand_of(stream, F32, rope.table.grid, sizes->head_size), rope.pairs,
                                            .epsilon = 1e-6f, .gain = 1, .rounds_once = true}};
}

static Op blend(Stream *stream, const BenchCase *sizes) {
    BlendOp op = {.out = rows(stream, sizes), .tile = rows(stream, sizes)};
    for (int axis = 0; axis < AXES; axis++)
        op.weights[axis] = operand_of(stream, F32, grid_of(1, 1, 1), sizes->grid.axis[axis]);
    return (Op){OP_BLEND, .blend = op};
}

static Op gelu(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_MAP, .map = {rows(stream, sizes), rows(stream, sizes), .function = MAP_GELU}};
}

static Op widen_fp8(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_WIDEN_FP8, .widen_fp8 = {rows(stream, sizes), operand_of(stream, U8, sizes->grid, sizes->width),
                                            matrix(stream, 1, 1)}};
}

static Op multiply_add(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_MULTIPLY_ADD, .multiply_add = {rows(stream, sizes), rows(stream, sizes), rows(stream, sizes),
                                                  rows(stream, sizes), .offset = 1}};
}

static Op rope(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_ROPE, .rope = {rows(stream, sizes), rows(stream, sizes), rows(stream, sizes), sizes->head_size}};
}

static Op noise(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_NOISE, .noise = {.out = rows(stream, sizes)}};
}

static Op snake(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_SNAKE, .snake = {rows(stream, sizes), rows(stream, sizes), matrix(stream, 1, sizes->width),
                                    matrix(stream, 1, sizes->width)}};
}

static Op resample(Stream *stream, const BenchCase *sizes) {
    return (Op){OP_RESAMPLE, .resample = {rows(stream, sizes), matrix(stream, 2 * sizes->grid.frames, sizes->width),
                                          matrix(stream, 1, 12), .ratio = 2, .offset = 5}};
}

static Op yuv(Stream *stream, const BenchCase *sizes) {
    Grid grid = sizes->grid;
    return (Op){OP_YUV, .yuv = {operand_of(stream, U8, grid_of(grid.frames, 1, 1), grid.height * grid.width * 3 / 2),
                                .rgb = rows(stream, sizes)}};
}

// ---- Cases

const BenchCase CPU_CASES[] = {
    {"video projection, 1536 x 4096 to 4096", linear, {{1536, 1, 1}}, 4096, .outputs = 4096},
    {"video feed-forward, 512 x 4096 to 16384", linear, {{512, 1, 1}}, 4096, .outputs = 16384},
    {"video feed-forward, 512 x 16384 to 4096", linear, {{512, 1, 1}}, 16384, .outputs = 4096},
    {"audio projection, 126 x 2048 to 2048", linear, {{126, 1, 1}}, 2048, .outputs = 2048},
    {"Gemma feed-forward, 128 x 3840 to 15360", linear, {{128, 1, 1}}, 3840, .outputs = 15360},
    {"diffusion decoder, 32768 x 256 to 1024", linear, {{32768, 1, 1}}, 256, .outputs = 1024},
    {"diffusion decoder, 16384 x 256 to 1024", gated_linear, {{16384, 1, 1}}, 256, .outputs = 1024},
    {"video projection, 1536 x 4096 to 4096", int8_linear, {{1536, 1, 1}}, 4096, .outputs = 4096},
    {"video feed-forward, 512 x 4096 to 16384", int8_linear, {{512, 1, 1}}, 4096, .outputs = 16384},
    {"video feed-forward, 512 x 16384 to 4096", int8_linear, {{512, 1, 1}}, 16384, .outputs = 4096},
    {"audio projection, 126 x 2048 to 2048", int8_linear, {{126, 1, 1}}, 2048, .outputs = 2048},
    {"Gemma feed-forward, 128 x 3840 to 15360", int8_linear, {{128, 1, 1}}, 3840, .outputs = 15360},
    {"decoder, 3x3x3, 1024 channels", convolution, {{3, 12, 16}}, 1024, .outputs = 1024, .window = {{3, 3, 3}}},
    {"decoder, 3x3x3, 128 channels", convolution, {{4, 68, 120}}, 128, .outputs = 128, .window = {{3, 3, 3}}},
    {"vocoder, 7 taps, 768 channels", convolution, {{2500, 1, 1}}, 768, .outputs = 768, .window = {{7, 1, 1}}},
    {"vocoder, 11 taps, 24 channels", convolution, {{80000, 1, 1}}, 24, .outputs = 24, .window = {{11, 1, 1}}},
    {"video, 1536 tokens, 32 heads of 128", attention, {{1536, 1, 1}}, 4096, .keys = 1536, .head_size = 128},
    {"the same with a dense mask", masked_attention, {{1536, 1, 1}}, 4096, .keys = 1536, .head_size = 128},
    {"1536 tokens to 126, 32 heads of 64", attention, {{1536, 1, 1}}, 2048, .keys = 126, .head_size = 64},
    {"Gemma, causal, 1024 tokens, 16 of 256", causal_attention, {{1024, 1, 1}}, 4096, .keys = 1024, .head_size = 256},
    {"3x7x7, 16 heads of 64", neighbourhood, {{8, 32, 32}}, 1024, .head_size = 64, .window = {{3, 7, 7}}},
    {"11x11x11, 4 heads of 64", neighbourhood, {{16, 32, 32}}, 256, .head_size = 64, .window = {{11, 11, 11}}},
    {"video, 1536 tokens, 32 heads of 128", int8_attention, {{1536, 1, 1}}, 4096, .head_size = 128},
    {"video, 1536 tokens, 32 heads of 128", fp4_attention, {{1536, 1, 1}}, 4096, .head_size = 128},
    {"INT8 keys, 1536 x 4096", int8_keys, {{1536, 1, 1}}, 4096, .head_size = 128},
    {"FP4 keys, 1536 x 4096", fp4_keys, {{1536, 1, 1}}, 4096, .head_size = 128},
    {"one timestep, 1 x 4096 to 36864", linear, {{1, 1, 1}}, 4096, .outputs = 36864},
    {"1536 x 4096", rotate_quantize, {{1536, 1, 1}}, .width = 4096},
    {"RMS, 1536 x 4096", norm, {{1536, 1, 1}}, 4096, .head_size = 4096},
    {"RMS by heads of 64, 32768 x 256", norm, {{32768, 1, 1}}, 256, .head_size = 64},
    {"GELU, 1536 x 16384", gelu, {{1536, 1, 1}}, .width = 16384},
    {"1536 x 4096", multiply_add, {{1536, 1, 1}}, .width = 4096},
    {"a weight, 4096 x 4096", widen_fp8, {{4096, 1, 1}}, .width = 4096},
    {"1536 x 4096", rope, {{1536, 1, 1}}, 4096, .head_size = 128},
    {"32768 x 128", noise, {{8, 64, 64}}, .width = 128},
    {"40000 x 96", snake, {{40000, 1, 1}}, .width = 96},
    {"down by 2, to 20000 x 96", resample, {{20000, 1, 1}}, .width = 96},
    {"a frame of 1920 x 1088", yuv, {{1, 1088, 1920}}, .width = 3},
    {"4096 tokens, keeping a quarter", sparse_attention, {{4096, 1, 1}}, 512, .keys = 4096, .head_size = 128},
    {"4096 keys, in blocks of 64", block_means, {{4096, 1, 1}}, 4096, .keys = 4096, .head_size = 128},
    {"a quarter of those blocks", choose_blocks, {{4096, 1, 1}}, 4096, .keys = 4096, .head_size = 128},
    {"1536 x 4096", head_means, {{1536, 1, 1}}, 4096, .head_size = 128},
    {"32768 x 256", add_norm, {{8, 64, 64}}, .width = 256},
    {"32768 x 256", norm_rope, {{8, 64, 64}}, 256, .head_size = 64},
    {"32768 x 256", volume_rope, {{8, 64, 64}}, 256, .head_size = 64},
    {"4096 x 1024, in 32 groups", group_norm, {{4096, 1, 1}}, 1024, .head_size = 32},
    {"add, 1536 x 4096", add, {{1536, 1, 1}}, .width = 4096},
    {"1536 x 4096", sinusoids, {{1536, 1, 1}}, .width = 4096},
    {"heads first, 1536 x 4096", heads_first, {{1536, 1, 1}}, 4096, .head_size = 128},
    {"1536 x 4096", gather, {{1536, 1, 1}}, .width = 4096},
    {"1536 x 4096", fill, {{1536, 1, 1}}, .width = 4096},
    {"16320 x 128", lerp, {{16320, 1, 1}}, .width = 128},
    {"16320 x 128", predict, {{16320, 1, 1}}, .width = 128},
    {"16320 x 128", euler, {{16320, 1, 1}}, .width = 128},
    {"four of 16320 x 128", weighted_sum, {{16320, 1, 1}}, .width = 128},
    {"16320 x 128", moments, {{16320, 1, 1}}, .width = 128},
    {"a frame of 1920 x 1088", blend, {{1, 1088, 1920}}, .width = 3},
    {"tiny, 4 x 32 to 32", linear, {{4, 1, 1}}, 32, .outputs = 32},
    {"tiny, 4 x 32", multiply_add, {{4, 1, 1}}, .width = 32},
    {0},
};

// Large enough to fill a card and to overflow its cache.
const BenchCase CARD_CASES[] = {
    {"8192 x 8192 to 8192", linear, {{8192, 1, 1}}, 8192, .outputs = 8192},
    {"video projection, 2048 x 4096 to 4096", linear, {{2048, 1, 1}}, 4096, .outputs = 4096},
    {"diffusion decoder, 262144 x 256 to 1024", linear, {{262144, 1, 1}}, 256, .outputs = 1024},
    {"stage 2 projection, 63240 x 4096 to 4096", linear, {{63240, 1, 1}}, 4096, .outputs = 4096},
    {"stage 2 projection, 63240 x 4096 to 4096", int8_linear, {{63240, 1, 1}}, 4096, .outputs = 4096},
    {"stage 1 feed-forward, 15810 x 4096 to 16384", linear, {{15810, 1, 1}}, 4096, .outputs = 16384},
    {"stage 1 feed-forward, 15810 x 4096 to 16384", int8_linear, {{15810, 1, 1}}, 4096, .outputs = 16384},
    {"stage 1 feed-forward, 15810 x 16384 to 4096", linear, {{15810, 1, 1}}, 16384, .outputs = 4096},
    {"stage 1 feed-forward, 15810 x 16384 to 4096", int8_linear, {{15810, 1, 1}}, 16384, .outputs = 4096},
    {"prompt keys, 1024 x 4096 to 4096", int8_linear, {{1024, 1, 1}}, 4096, .outputs = 4096},
    {"63240 x 4096", rotate_quantize, {{63240, 1, 1}}, .width = 4096},
    {"15810 x 16384", rotate_quantize, {{15810, 1, 1}}, .width = 16384},
    {"decoder, 3x3x3, 512 channels", convolution, {{8, 34, 60}}, 512, .outputs = 512, .window = {{3, 3, 3}}},
    {"decoder, 3x3x3, 128 channels", convolution, {{4, 136, 240}}, 128, .outputs = 128, .window = {{3, 3, 3}}},
    {"4096 tokens, 32 heads of 128", attention, {{4096, 1, 1}}, 4096, .keys = 4096, .head_size = 128},
    {"the same with a dense mask", masked_attention, {{4096, 1, 1}}, 4096, .keys = 4096, .head_size = 128},
    {"4096 tokens, 32 heads of 64", attention, {{4096, 1, 1}}, 2048, .keys = 4096, .head_size = 64},
    {"16384 tokens, 32 heads of 128", attention, {{16384, 1, 1}}, 4096, .keys = 16384, .head_size = 128},
    {"16384 tokens to 1024 of text", attention, {{16384, 1, 1}}, 4096, .keys = 1024, .head_size = 128},
    {"the same keys, in blocks of 64", block_means, {{16384, 1, 1}}, 4096, .keys = 16384, .head_size = 128},
    {"a quarter of those blocks", choose_blocks, {{16384, 1, 1}}, 4096, .keys = 16384, .head_size = 128},
    {"16384 tokens, keeping a quarter", sparse_attention, {{16384, 1, 1}}, 4096, .keys = 16384, .head_size = 128},
    {"diffusion decoder, 130560 x 256 to 1024", gated_linear, {{1, 272, 480}}, 256, .outputs = 1024},
    {"11x11x11, 4 heads of 64", neighbourhood, {{16, 128, 128}}, 256, .head_size = 64, .window = {{11, 11, 11}}},
    {"16384 tokens, 32 heads of 128", int8_attention, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"16384 tokens, 32 heads of 128", fp4_attention, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"16384 x 4096", head_means, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"INT8 queries, 16384 x 4096", int8_queries, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"INT8 keys, 16384 x 4096", int8_keys, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"FP4 queries, 16384 x 4096", fp4_queries, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"FP4 keys, 16384 x 4096", fp4_keys, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"FP4 values, 16384 x 4096", fp4_values, {{16384, 1, 1}}, 4096, .head_size = 128},
    {"RMS and modulation, 32768 x 4096", modulated_norm, {{32768, 1, 1}}, 4096, .head_size = 4096},
    {"RMS by heads of 64, 524288 x 256", norm, {{524288, 1, 1}}, 256, .head_size = 64},
    {"524288 x 256", add_norm, {{32, 128, 128}}, .width = 256},
    {"524288 x 256", norm_rope, {{32, 128, 128}}, 256, .head_size = 64},
    {"65536 x 1024, in 32 groups", group_norm, {{65536, 1, 1}}, 1024, .head_size = 32},
    {"GELU, 8192 x 16384", gelu, {{8192, 1, 1}}, .width = 16384},
    {"add, 32768 x 4096", add, {{32768, 1, 1}}, .width = 4096},
    {"32768 x 4096", multiply_add, {{32768, 1, 1}}, .width = 4096},
    {"32768 x 4096", sinusoids, {{32768, 1, 1}}, .width = 4096},
    {"32768 x 4096", rope, {{32768, 1, 1}}, 4096, .head_size = 128},
    {"524288 x 256", volume_rope, {{32, 128, 128}}, 256, .head_size = 64},
    {"heads first, 32768 x 4096", heads_first, {{32768, 1, 1}}, 4096, .head_size = 128},
    {"a weight, 16384 x 4096", widen_fp8, {{16384, 1, 1}}, .width = 4096},
    {"32768 x 4096", gather, {{32768, 1, 1}}, .width = 4096},
    {"32768 x 4096", fill, {{32768, 1, 1}}, .width = 4096},
    {"524288 x 128", noise, {{32, 128, 128}}, .width = 128},
    {"524288 x 128", lerp, {{524288, 1, 1}}, .width = 128},
    {"524288 x 128", predict, {{524288, 1, 1}}, .width = 128},
    {"524288 x 128", euler, {{524288, 1, 1}}, .width = 128},
    {"four of 524288 x 128", weighted_sum, {{524288, 1, 1}}, .width = 128},
    {"a latent, 16320 x 128", moments, {{16320, 1, 1}}, .width = 128},
    {"down by 2, to 480000 x 96", resample, {{480000, 1, 1}}, .width = 96},
    {"480000 x 96", snake, {{480000, 1, 1}}, .width = 96},
    {"16 frames of 1920 x 1088", blend, {{16, 1088, 1920}}, .width = 3},
    {"16 frames of 1920 x 1088", yuv, {{16, 1088, 1920}}, .width = 3},
    {0},
};

// ---- Timing one

Outline outline_of(const BenchCase *sizes, Device *device, Error *error) {
    Device *dry = dry_open_for(device, error);
    if (!dry)
        return (Outline){0};
    Stream stream = bench_stream(dry, BF16, INT64_MAX / 2, error);
    Outline outline = {.op = sizes->build(&stream, sizes)};
    outline.bytes = stream.arena.high_water;
    if (!failed(error) && !op_is_well_formed(&outline.op))
        fail(error, "the case \"%s\" is ill-formed", sizes->name);
    stream_close(&stream);
    dry->close(dry);
    return outline;
}

bool is_chosen(const Choices *choices, OpKind kind) {
    return !choices->only || strcmp(choices->only, op_name(kind)) == 0;
}

typedef struct {
    Device *device;
    const Op *op;
    int threads;
    Phrase *why_not;
    Error *error;
} Batch;

// A port may have a queue and no `wait`. Then only a download shows that the queue is empty.
static void finish_queue(const Batch *batch) {
    batch->device->wait(batch->device, batch->error);
    if (is_port(batch->device))
        batch->device->download(batch->device, &(char){0}, batch->op->tensors[0].data, 1, batch->error);
}

// A port's own `launch` would pass what it declines to the CPU, and that time is not the port's.
static double run_batch(void *context, int64_t launches) {
    const Batch *batch = context;
    const char *declined = NULL;
    bool on_port = is_port(batch->device);
    finish_queue(batch);
    double start = clock_for(batch->threads);
    for (int64_t i = 0; i < launches && !declined && !failed(batch->error); i++)
        if (on_port)
            declined = offer_to_port(batch->device, batch->op, batch->error);
        else
            batch->device->launch(batch->device, batch->op, batch->error);
    finish_queue(batch);
    double seconds = clock_for(batch->threads) - start;
    if (declined)
        *batch->why_not = phrase("declined: %s", declined);
    return declined || failed(batch->error) ? NAN : seconds;
}

// As in a job, a device may repack a product's weights once.
static void mark_weights(Device *device, const Op *op, bool constant, Error *error) {
    if (device->mark_constant && op->kind == OP_LINEAR)
        device->mark_constant(device, op->linear.weight, constant, error);
    if (device->mark_constant && op->kind == OP_CONVOLUTION)
        device->mark_constant(device, op->convolution.weight, constant, error);
    if (device->mark_constant && op->kind == OP_INT8_LINEAR)
        device->mark_constant(device, op->int8_linear.weight.codes, constant, error);
    for (int i = 2; device->mark_constant && op->kind == OP_GATED_LINEAR && i < 4; i++)
        device->mark_constant(device, op->tensors[i], constant, error);
}

double time_op(Stream *stream, const Op *op, int threads, Phrase *why_not) {
    if (!healthy(stream))
        return NAN;
    mark_weights(stream->device, op, true, stream->error);
    double seconds = best_seconds(run_batch, &(Batch){stream->device, op, threads, why_not, stream->error});
    mark_weights(stream->device, op, false, stream->error);
    return seconds;
}
