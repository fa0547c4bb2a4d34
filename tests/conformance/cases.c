// The table of op cases, and the light ops'. Each draws its sizes, types, layouts and options from the trial's seed.
//
// Nothing here draws twice within one initialiser or one call's arguments, whose order C leaves to the compiler.
#include <math.h>

#include "tests/conformance/draws.h"

static Op norm(Trial *trial) {
    NormOp op = {.group = coin(trial) ? size(trial, 40, 30, 130) : size(trial, 130, 1030, 1200), .epsilon = 1e-3f};
    op.group = tidied(trial, op.group);
    op.x = matrix(trial, op.group);
    op.out = maybe_in_place(trial, op.x);
    op.weight = maybe_weight(trial, op.group);
    op.centre = coin(trial);
    if (coin(trial)) {
        op.index = coin(trial) ? any_index(trial, op.x.rows, 3) : NO_TENSOR;
        op.scale = any_input(trial, present(op.index) ? 3 : op.x.rows, op.x.columns);
        op.shift = input_like(trial, op.scale);
    }
    return (Op){OP_NORM, .norm = op};
}

static Op group_norm(Trial *trial) {
    GroupNormOp op = {.groups = size(trial, 4, 3, 32), .epsilon = 1e-3f};
    op.x = randomised(trial, matrix(trial, op.groups * tidied(trial, 1)), 1, 3);
    op.out = maybe_in_place(trial, op.x);
    op.weight = any_weight(trial, 1, op.x.columns);
    op.bias = any_weight(trial, 1, op.x.columns);
    return (Op){OP_GROUP_NORM, .group_norm = op};
}

static Op map(Trial *trial) {
    MapOp op = {.function = (MapFunction)between(trial, MAP_SILU, MAP_LEAKY_RELU), .a = 0.3f, .b = 1.7f};
    float most = coin(trial) ? 4 : 120; // where the exponential overflows
    op.x = randomised(trial, matrix(trial, 1), -most, most);
    op.out = maybe_in_place(trial, op.x);
    return (Op){OP_MAP, .map = op};
}

static Op combine(Trial *trial) {
    CombineOp op = {.function = (CombineFunction)between(trial, COMBINE_ADD, COMBINE_MINIMUM)};
    int64_t run = coin(trial) ? 1 : tidied(trial, between(trial, 2, 19));
    op.x = matrix(trial, run);
    op.y = randomised(trial, any_input(trial, op.x.rows, op.x.columns / run), 0.5f, 2);
    op.out = maybe_in_place(trial, run == 1 && coin(trial) ? op.y : op.x);
    return (Op){OP_COMBINE, .combine = op};
}

static Op multiply_add_in_units(Trial *trial, int64_t unit) {
    MultiplyAddOp op = {.x = matrix(trial, unit)};
    op.index = coin(trial) ? any_index(trial, op.x.rows, 3) : NO_TENSOR;
    op.factor = any_input(trial, present(op.index) ? 3 : op.x.rows, op.x.columns);
    op.addend = input_like(trial, op.x);
    op.offset = coin(trial);
    op.out = maybe_in_place(trial, coin(trial) ? op.x : op.addend);
    return (Op){OP_MULTIPLY_ADD, .multiply_add = op};
}

static Op multiply_add(Trial *trial) {
    return multiply_add_in_units(trial, 1);
}

// As a transformer has it, for which the CPU has a path of its own.
static Op multiply_add_bf16(Trial *trial) {
    trial->all_bf16 = true;
    return multiply_add_in_units(trial, 32);
}

static Op sinusoids(Trial *trial) {
    Tensor shape = matrix(trial, 1);
    SinusoidsOp op = {.positions = floats(trial, shape.rows, between(trial, 1, 3), -1, 1)};
    op.frequencies = floats(trial, 1, shape.columns, 0, 16000);
    op.out = any_output(trial, shape.rows, 2 * shape.columns);
    return (Op){OP_SINUSOIDS, .sinusoids = op};
}

static Op rope(Trial *trial) {
    RopeOp op = {.head_size = 2 * tidied(trial, size(trial, 20, 20, 70))};
    op.x = matrix(trial, op.head_size);
    op.table = any_input(trial, op.x.rows, coin(trial) ? op.x.columns : op.head_size);
    op.out = maybe_in_place(trial, op.x);
    return (Op){OP_ROPE, .rope = op};
}

static Op volume_rope(Trial *trial) {
    VolumeRopeOp op = {.pairs = grid_between(trial, grid_of(0, 1, 1), grid_of(8, 12, 12))};
    op.pairs = trial->tidy ? grid_times(op.pairs, grid_of(4, 4, 4)) : op.pairs;
    op.origin = grid_between(trial, grid_of(0, 0, 0), grid_of(5, 5, 5));
    Grid grid = grid_size(trial, grid_of(3, 4, 5), grid_of(2, 5, 7), grid_of(3, 6, 9));
    int64_t head_size = 2 * (op.pairs.frames + op.pairs.height + op.pairs.width);
    op.x = on_grid(any_input(trial, grid_volume(grid), round_up(size(trial, 100, 1030, 1200), head_size)), grid);
    op.table = any_input(trial, 14, head_size);
    op.out = maybe_in_place(trial, op.x);
    return (Op){OP_VOLUME_ROPE, .volume_rope = op};
}

// Writes a dense output, and reads through the same loops in a shuffled order, some backwards or standing still.
static Op copy_shuffled(Trial *trial) {
    CopyOp op = {.depth = (int)between(trial, trial->large ? 2 : 1, MAX_COPY_LOOPS)};
    int64_t total = 1, step = 1, start = 0;
    int order[MAX_COPY_LOOPS] = {0};
    for (int i = op.depth - 1; i >= 0; i--) {
        int64_t count = trial->large && i == 0 ? 70000 / total + 1 : between(trial, 1, i == op.depth - 1 ? 20 : 3);
        count = i == op.depth - 1 ? tidied(trial, count) : count;
        op.loops[i] = (CopyLoop){.count = count, .out_step = total};
        total *= count;
        int other = coin(trial) ? i : (int)between(trial, i, op.depth - 1);
        order[i] = order[other];
        order[other] = i;
    }
    for (int i = op.depth - 1; i >= 0; i--) {
        CopyLoop *loop = &op.loops[order[i]];
        int64_t way = between(trial, 0, 7);
        loop->x_step = way == 0 ? 0 : way == 1 ? -step : step;
        start += way == 1 ? (loop->count - 1) * step : 0;
        step *= way == 0 ? 1 : loop->count;
    }
    op.x = columns_of(any_weight(trial, 1, step), start, step - start);
    op.out = any_output(trial, 1, total);
    return (Op){OP_COPY, .copy = op};
}

static Op copy_rows(Trial *trial) {
    Tensor x = matrix(trial, 1), out = output_like(trial, x);
    return (Op){OP_COPY, .copy = {out, x, 2, {{x.rows, out.stride, x.stride}, {x.columns, 1, 1}}}};
}

static Op gather(Trial *trial) {
    GatherOp op = {.out = output_like(trial, matrix(trial, 1))};
    op.table = any_weight(trial, between(trial, 1, 30), op.out.columns);
    op.indices = any_index(trial, op.out.rows, op.table.rows);
    return (Op){OP_GATHER, .gather = op};
}

static Op fill(Trial *trial) {
    FillOp op = {.out = output_like(trial, matrix(trial, 1))};
    if (op.out.dtype == F32 && coin(trial))
        op.out.dtype = I32;
    op.value = (float)between(trial, 0, 100000) / 7;
    return (Op){OP_FILL, .fill = op};
}

static Op noise(Trial *trial) {
    bool narrow = coin(trial);
    Grid grid = grid_size(trial, grid_of(3, 4, 5), narrow ? grid_of(3, 80, 95) : grid_of(2, 5, 7),
                          narrow ? grid_of(3, 90, 99) : grid_of(3, 6, 9));
    int64_t columns = narrow ? size(trial, 5, 3, 6) : size(trial, 130, 1030, 1100);
    NoiseOp op = {.out = on_grid(any_output(trial, grid_volume(grid), columns), grid)};
    op.origin = grid_between(trial, grid_of(0, 0, 0), grid_of(300, 300, 300));
    op.key = scramble(trial->random.state);
    return (Op){OP_NOISE, .noise = op};
}

static Op lerp(Trial *trial) {
    LerpOp op = {.from = matrix(trial, 1)};
    op.to = input_like(trial, op.from);
    op.weight = floats(trial, op.from.rows, 1, 0, 1);
    op.out = maybe_in_place(trial, coin(trial) ? op.from : op.to);
    return (Op){OP_LERP, .lerp = op};
}

static Op predict(Trial *trial) {
    PredictOp op = {.latent = matrix(trial, 1), .sigma = 0.7f};
    op.velocity = input_like(trial, op.latent);
    op.denoise_mask = floats(trial, op.latent.rows, 1, 0, 1);
    op.sigmas = coin(trial) ? floats(trial, 1, 2, 0, 1) : NO_TENSOR;
    op.out = maybe_in_place(trial, coin(trial) ? op.latent : op.velocity);
    return (Op){OP_PREDICT, .predict = op};
}

static Op euler(Trial *trial) {
    EulerOp op = {.latent = matrix(trial, 1), .sigma = 0.9f};
    op.next = (float)between(trial, 0, 7) / 10;
    op.x0 = input_like(trial, op.latent);
    op.noise = coin(trial) ? input_like(trial, op.latent) : NO_TENSOR;
    if (coin(trial)) {
        op.sigmas = floats(trial, 1, 2, 0, 0.6f);
        set_element(op.sigmas, 0, 0, 1);
    }
    op.out = maybe_in_place(trial, coin(trial) ? op.latent : op.x0);
    return (Op){OP_EULER, .euler = op};
}

static Op resample(Trial *trial) {
    ResampleOp op = {.ratio = between(trial, 1, 3)};
    op.up = coin(trial);
    op.filter = any_weight(trial, 1, between(trial, 1, 43));
    op.offset = between(trial, 0, op.filter.columns);
    int64_t samples = size(trial, 70, 1700, 1800), channels = tidied(trial, size(trial, 20, 39, 45));
    op.x = any_input(trial, op.up ? divide_up(samples, op.ratio) : samples * op.ratio, channels);
    op.out = any_output(trial, samples, channels);
    return (Op){OP_RESAMPLE, .resample = op};
}

static Op snake(Trial *trial) {
    SnakeOp op = {.x = randomised(trial, matrix(trial, 1), -4, 4)};
    op.alpha = any_weight(trial, 1, op.x.columns);
    op.beta = any_weight(trial, 1, op.x.columns);
    op.out = maybe_in_place(trial, op.x);
    return (Op){OP_SNAKE, .snake = op};
}

static Op blend(Trial *trial) {
    Grid tile = grid_size(trial, grid_of(3, 5, 9), grid_of(3, 80, 95), grid_of(3, 90, 99));
    BlendOp op = {.origin = grid_between(trial, grid_of(0, 0, 0), grid_of(9, 3, 3))};
    Grid canvas = moved(tile, grid_between(trial, grid_of(0, op.origin.height, op.origin.width), grid_of(2, 4, 4)));
    int64_t channels = size(trial, 5, 3, 3);
    op.out = on_grid(randomised(trial, any_output(trial, grid_volume(canvas), channels), -1, 1), canvas);
    op.tile = on_grid(any_input(trial, grid_volume(tile), channels), tile);
    for (int axis = 0; axis < AXES; axis++)
        op.weights[axis] = floats(trial, 1, tile.axis[axis], 0, 1);
    return (Op){OP_BLEND, .blend = op};
}

static Op yuv(Trial *trial) {
    Grid half = grid_size(trial, grid_of(3, 4, 40), grid_of(2, 40, 70), grid_of(3, 45, 80));
    Grid grid = grid_of(half.frames, 2 * half.height, 2 * half.width);
    int64_t bytes = grid.height * grid.width * 3 / 2;
    YuvOp op = {.rgb = on_grid(randomised(trial, any_input(trial, grid_volume(grid), 3), -0.2f, 1.2f), grid)};
    op.out = blank_tensor(trial, U8, grid.frames, bytes, bytes + between(trial, 0, 3), 0);
    op.alarm = between(trial, 0, 3) ? floats(trial, 1, 1, 0, 1) : NO_TENSOR;
    const float damage[] = {NAN, INFINITY, -INFINITY};
    int64_t pixel = between(trial, 0, op.rgb.rows - 1), channel = between(trial, 0, 2);
    if (coin(trial))
        set_element(op.rgb, pixel, channel, damage[between(trial, 0, 2)]);
    return (Op){OP_YUV, .yuv = op};
}

const OpCase OP_CASES[] = {
    {"linear, few rows", draw_linear_few_rows},
    {"linear, wide", draw_linear_wide},
    {"linear, many rows", draw_linear_many_rows},
    {"rotate and quantize", draw_rotate_quantize},
    {"INT8 linear, wide", draw_int8_linear},
    {"INT8 linear, deep", draw_int8_linear_deep},
    {"convolution, video", draw_convolution_video},
    {"convolution, deep", draw_convolution_deep},
    {"convolution, sound", draw_convolution_sound},
    {"attention, plain", draw_attention_plain},
    {"attention, masked", draw_attention_masked},
    {"attention, causal", draw_attention_causal},
    {"block means", draw_block_means},
    {"choose blocks", draw_choose_blocks},
    {"sparse attention", draw_sparse_attention},
    {"neighbourhood, wide", draw_neighbourhood_wide},
    {"neighbourhood, narrow", draw_neighbourhood_narrow},
    {"neighbourhood, long", draw_neighbourhood_long},
    {"head means", draw_head_means},
    {"quantize tiles", draw_quantize_tiles},
    {"INT8 attention", draw_int8_attention},
    {"FP4 attention", draw_fp4_attention},
    {"norm", norm},
    {"group norm", group_norm},
    {"map", map},
    {"combine", combine},
    {"multiply-add", multiply_add},
    {"multiply-add-bf16", multiply_add_bf16},
    {"sinusoids", sinusoids},
    {"rope", rope},
    {"volume rope", volume_rope},
    {"copy, shuffled", copy_shuffled},
    {"copy, rows", copy_rows},
    {"gather", gather},
    {"widen fp8", draw_widen_fp8},
    {"fill", fill},
    {"noise", noise},
    {"lerp", lerp},
    {"predict", predict},
    {"euler", euler},
    {"weighted sum", draw_weighted_sum},
    {"moments", draw_moments},
    {"resample", resample},
    {"snake", snake},
    {"blend", blend},
    {"yuv", yuv},
    {"add and norm", draw_add_norm},
    {"norm and rope", draw_norm_rope},
    {"swiglu", draw_swiglu},
    {"gated linear", draw_gated_linear},
    {"blend patches", draw_blend_patches},
    {"take frame", draw_take_frame},
};
const int OP_CASE_COUNT = COUNT(OP_CASES);
