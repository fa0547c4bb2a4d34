// The fused ops' cases, and their definitions in float64. These allow for each rounding on the way; that the roundings
// are exactly the chain's is shown in tests/chapter_seams.c. An op that rounds once gets no such allowance.
#include <math.h>

#include "tests/conformance/draws.h"

// What one rounding to the type may cost, as a share of the value.
static double step_of(Dtype dtype, bool rounds_once) {
    return dtype == BF16 && !rounds_once ? BF16_ERROR : F32_ERROR;
}

// ---- add_norm

Op draw_add_norm(Trial *trial) {
    AddNormOp op = {.x = randomised(trial, output_like(trial, matrix(trial, 1)), -1, 1), .epsilon = 1e-3f};
    op.out =
        blank_tensor(trial, op.x.dtype, op.x.rows, op.x.columns, op.x.columns + tidied(trial, between(trial, 0, 1)), 0);
    for (int i = 0; i < 2 && between(trial, 0, 2); i++)
        op.updates[i] = input_like(trial, op.x);
    op.weight = maybe_weight(trial, op.x.columns);
    op.factor = maybe_weight(trial, op.x.columns);
    op.shift = present(op.factor) ? any_weight(trial, 1, op.x.columns) : NO_TENSOR;
    op.silu = coin(trial);
    op.rounds_once = coin(trial);
    return (Op){OP_ADD_NORM, .add_norm = op};
}

static double updated(const AddNormOp *op, int64_t m, int64_t n) {
    float x = element(op->x, m, n);
    for (int i = 0; i < 2 && present(op->updates[i]); i++)
        x = rounded(op->rounds_once ? F32 : op->x.dtype, x + element(op->updates[i], m, n));
    return rounded(op->x.dtype, x);
}

void define_add_norm(Trial *trial, const AddNormOp *op) {
    double deviation = 1;
    FOR_EACH_ELEMENT(m, n, op->out) {
        double squares = 0;
        for (int64_t i = 0; n == 0 && i < op->x.columns; i++)
            squares += updated(op, m, i) * updated(op, m, i);
        deviation = n == 0 ? sqrt(squares / (double)op->x.columns + op->epsilon) : deviation;
        double y = updated(op, m, n) / deviation * at_or(op->weight, 0, n, 1) * at_or(op->factor, 0, n, 1);
        double z = y + at_or(op->shift, 0, n, 0);
        expect_in(trial, op->out, m, n, op->silu ? z / (1 + exp(-z)) : z,
                  step_of(op->out.dtype, op->rounds_once) * (3 * fabs(y) + 2 * fabs(z)) +
                      error_of_squares(trial, op->x.columns) * fabs(y));
        expect_in(trial, op->x, m, n, updated(op, m, n), 0);
    }
}

// ---- norm_rope

Op draw_norm_rope(Trial *trial) {
    NormRopeOp op = {.pairs = grid_between(trial, grid_of(0, 1, 1), grid_of(8, 12, 12)), .epsilon = 1e-3f};
    op.pairs = trial->tidy ? grid_times(op.pairs, grid_of(4, 4, 4)) : op.pairs;
    op.origin = grid_between(trial, grid_of(0, 0, 0), grid_of(5, 5, 5));
    op.gain = coin(trial) ? 1 : 0.3f;
    op.rounds_once = coin(trial);
    Grid grid = grid_size(trial, grid_of(3, 4, 5), grid_of(2, 5, 7), grid_of(3, 6, 9));
    int64_t head_size = 2 * (op.pairs.frames + op.pairs.height + op.pairs.width);
    op.x = on_grid(any_input(trial, grid_volume(grid), round_up(size(trial, 100, 1030, 1200), head_size)), grid);
    op.weight = any_weight(trial, 1, head_size);
    op.table = any_input(trial, 18, head_size);
    grid.width += 2 * between(trial, 0, 2);
    op.out = on_grid(any_output(trial, grid_volume(grid), op.x.columns), grid);
    return (Op){OP_NORM_ROPE, .norm_rope = op};
}

void define_norm_rope(Trial *trial, const NormRopeOp *op) {
    int64_t head_size = op->weight.columns, margin = (op->out.grid.width - op->x.grid.width) / 2;
    FOR_EACH_ELEMENT(m, n, op->out) {
        Grid pixel = pixel_at(op->out.grid, m), source = pixel;
        source.width = clamped(pixel.width - margin, 0, op->x.grid.width - 1);
        int64_t row = row_at(op->x.grid, source), channel = n % head_size, pair = channel / 2;
        double squares = 0;
        for (int64_t i = n - channel; i < n - channel + head_size; i++)
            squares += pow(element(op->x, row, i), 2);
        double gain = op->gain / sqrt(squares / (double)head_size + op->epsilon);
        double own = gain * element(op->x, row, n) * element(op->weight, 0, channel);
        double partner = gain * element(op->x, row, n ^ 1) * element(op->weight, 0, channel ^ 1);

        int axis = (pair >= op->pairs.frames) + (pair >= op->pairs.frames + op->pairs.height);
        int64_t position = op->origin.axis[axis] + pixel.axis[axis];
        double cosine = element(op->table, position, pair), sine = element(op->table, position, head_size / 2 + pair);
        expect_in(trial, op->out, m, n, own * cosine + partner * (n % 2 ? sine : -sine),
                  3 * step_of(op->out.dtype, op->rounds_once) * (fabs(own * cosine) + fabs(partner * sine)));
    }
}

// ---- swiglu

Op draw_swiglu(Trial *trial) {
    SwigluOp op = {.gates = randomised(trial, matrix(trial, 1), -4, 4)};
    op.values = input_like(trial, op.gates);
    op.out = maybe_in_place(trial, op.gates);
    return (Op){OP_SWIGLU, .swiglu = op};
}

void define_swiglu(Trial *trial, const SwigluOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        double gate = element(op->gates, m, n), want = gate / (1 + exp(-gate)) * element(op->values, m, n);
        expect_in(trial, op->out, m, n, want, (step_of(op->out.dtype, false) + F32_ERROR) * fabs(want));
    }
}

// ---- gated_linear

Op draw_gated_linear(Trial *trial) {
    bool tall = coin(trial);
    Grid shape = grid_size(trial, grid_of(20, 70, 40), tall ? grid_of(770, 10, 40) : grid_of(25, 130, 260),
                           tall ? grid_of(800, 40, 140) : grid_of(40, 150, 300));
    int64_t rows = shape.axis[0], channels = tidied(trial, shape.axis[1]), depth = tidied(trial, shape.axis[2]);
    GatedLinearOp op = {.out = any_output(trial, rows, channels)};
    op.x = any_input(trial, rows, depth);
    op.gate = any_weight(trial, channels, depth);
    op.up = any_weight(trial, channels, depth);
    return (Op){OP_GATED_LINEAR, .gated_linear = op};
}

// silu's slope is at most 1.1.
void define_gated_linear(Trial *trial, const GatedLinearOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        double gate = 0, value = 0, gate_terms = 0, value_terms = 0;
        for (int64_t k = 0; k < op->x.columns; k++) {
            double x = element(op->x, m, k), by_gate = x * element(op->gate, n, k), by_up = x * element(op->up, n, k);
            gate += by_gate, gate_terms += fabs(by_gate);
            value += by_up, value_terms += fabs(by_up);
        }
        double active = gate / (1 + exp(-gate));
        expect_in(trial, op->out, m, n, active * value,
                  F32_ERROR * (1.1 * gate_terms * fabs(value) + 2 * fabs(active) * value_terms));
    }
}

// ---- blend_patches and take_frame

static Grid grown(Trial *trial, Grid size, Grid origin) {
    return moved(moved(size, origin), grid_between(trial, grid_of(0, 0, 0), grid_of(2, 2, 2)));
}

Op draw_blend_patches(Trial *trial) {
    Grid patches = grid_size(trial, grid_of(3, 3, 5), grid_of(3, 20, 24), grid_of(3, 22, 26));
    Grid pixels = grid_times(patches, grid_of(1, PATCH_SIDE, PATCH_SIDE));
    BlendPatchesOp op = {.origin = grid_between(trial, grid_of(0, 0, 0), grid_of(9, 3, 3))};
    Grid canvas = grown(trial, pixels, grid_of(0, op.origin.height, op.origin.width));
    op.out = on_grid(randomised(trial, any_output(trial, grid_volume(canvas), 3), -1, 1), canvas);
    op.tile = on_grid(any_input(trial, grid_volume(patches), op.out.columns * PATCH_SIDE * PATCH_SIDE), patches);
    for (int axis = 0; axis < AXES; axis++)
        op.weights[axis] = floats(trial, 1, pixels.axis[axis], 0, 1);
    return (Op){OP_BLEND_PATCHES, .blend_patches = op};
}

void define_blend_patches(Trial *trial, const BlendPatchesOp *op) {
    FOR_EACH_ELEMENT(m, n, op->tile) {
        Grid pixel = grid_times(pixel_at(op->tile.grid, m), grid_of(1, PATCH_SIDE, PATCH_SIDE));
        pixel = moved(pixel, grid_of(0, n % PATCH_SIDE, n / PATCH_SIDE % PATCH_SIDE));
        int64_t row = row_at(op->out.grid, moved(op->origin, pixel)), channel = n / PATCH_SIDE / PATCH_SIDE;
        double value = element(op->tile, m, n);
        for (int axis = 0; axis < AXES; axis++)
            value *= element(op->weights[axis], 0, pixel.axis[axis]);
        expect_in(trial, op->out, row, channel, element(op->out, row, channel) + value, F32_ERROR);
    }
}

Op draw_take_frame(Trial *trial) {
    Grid box = grid_size(trial, grid_of(2, 5, 9), grid_of(1, 150, 160), grid_of(1, 160, 170));
    TakeFrameOp op = {.origin = grid_between(trial, grid_of(0, 0, 0), grid_of(1, 3, 3))};
    Grid canvas = grown(trial, box, op.origin);
    op.canvas = on_grid(floats(trial, grid_volume(canvas), 3, -1.5f, 1.5f), canvas);
    op.out = on_grid(blank_tensor(trial, F32, grid_volume(box), 3, between(trial, 3, 4), 0), box);
    return (Op){OP_TAKE_FRAME, .take_frame = op};
}

void define_take_frame(Trial *trial, const TakeFrameOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        int64_t row = row_at(op->canvas.grid, moved(op->origin, pixel_at(op->out.grid, m)));
        expect_in(trial, op->out, m, n, fmin(fmax((element(op->canvas, row, n) + 1.0) / 2, 0), 1), F32_ERROR);
        expect_in(trial, op->canvas, row, n, 0, 0);
    }
}
