// The fused ops' cases, and their definitions in float64. These allow for each rounding on the way; that the roundings
// are exactly the chain's is shown in tests/chapter_seams.c. An op that rounds once gets no such allowance.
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
    VolumeRopeOp plain = any_rotation(trial);
    NormRopeOp op = {.x = plain.x, .table = plain.table, plain.pairs, plain.origin, .epsilon = 1e-3f};
    op.gain = coin(trial) ? 1 : 0.3f;
    op.rounds_once = coin(trial);
    op.weight = any_weight(trial, 1, op.table.columns);
    Grid grid = op.x.grid;
    grid.width += 2 * between(trial, 0, 2);
    op.out = clip_of(any_output, trial, grid, op.x.columns);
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

// ---- blend, blend_patches and take_frame

static Grid grown(Trial *trial, Grid size, Grid origin) {
    return moved(moved(size, origin), grid_between(trial, grid_of(0, 0, 0), grid_of(2, 2, 2)));
}

// A row of the tile is a patch of `side` by `side` pixels.
static BlendOp blend_of(Trial *trial, Grid patches, int64_t side, int64_t channels) {
    Grid pixels = grid_times(patches, grid_of(1, side, side));
    BlendOp op = {.origin = grid_between(trial, grid_of(0, 0, 0), grid_of(9, 3, 3))};
    Grid canvas = grown(trial, pixels, grid_of(0, op.origin.height, op.origin.width));
    op.out = randomised(trial, clip_of(any_output, trial, canvas, channels), -1, 1);
    op.tile = clip_of(any_input, trial, patches, channels * side * side);
    for (int axis = 0; axis < AXES; axis++)
        op.weights[axis] = floats(trial, 1, pixels.axis[axis], 0, 1);
    return op;
}

Op draw_blend(Trial *trial) {
    Grid tile = grid_size(trial, grid_of(3, 5, 9), grid_of(3, 80, 95), grid_of(3, 90, 99));
    return (Op){OP_BLEND, .blend = blend_of(trial, tile, 1, size(trial, 5, 3, 3))};
}

Op draw_blend_patches(Trial *trial) {
    Grid patches = grid_size(trial, grid_of(3, 3, 5), grid_of(3, 20, 24), grid_of(3, 22, 26));
    return (Op){OP_BLEND_PATCHES, .blend_patches = blend_of(trial, patches, PATCH_SIDE, 3)};
}

void define_blend(Trial *trial, const BlendOp *op) {
    int64_t side = trial->op.kind == OP_BLEND_PATCHES ? PATCH_SIDE : 1;
    FOR_EACH_ELEMENT(m, n, op->tile) {
        Grid pixel = grid_times(pixel_at(op->tile.grid, m), grid_of(1, side, side));
        pixel = moved(pixel, grid_of(0, n % side, n / side % side));
        int64_t row = row_at(op->out.grid, moved(op->origin, pixel)), channel = n / side / side;
        double value = at(op->tile, m, n);
        for (int axis = 0; axis < AXES; axis++)
            value *= at(op->weights[axis], 0, pixel.axis[axis]);
        expect(trial, row, channel, at(op->out, row, channel) + value, 1);
    }
}

void define_blend_patches(Trial *trial, const BlendPatchesOp *op) {
    define_blend(trial, op);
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
