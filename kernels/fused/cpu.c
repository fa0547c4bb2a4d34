// The fused ops on the CPU. A block is widened once, goes through the whole chain in the first-level cache, and is
// narrowed once.
#include "kernels/fused/formulas.h"
#include "kernels/linear/panels.h"

FORMULA void add_values(Dtype dtype, float *x, const float *update, int64_t count) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        x[i] = rounded(dtype, x[i] + update[i]);
}

FORMULA void modulate_row(Dtype dtype, float *y, const float *factor, const float *shift, int64_t count) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        y[i] = scaled_and_shifted(dtype, rounded(dtype, y[i]), factor[i], shift[i]);
}

FORMULA void activate(Dtype dtype, float *y, int64_t count) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        y[i] = silu(rounded(dtype, y[i]));
}

static void add_norm_block(const void *context, Block block, float *const buffers[]) {
    const AddNormOp *op = context;
    Dtype dtype = midway_type(op->out.dtype, op->rounds_once);
    int64_t count = block_elements(block), width = block.columns;
    float *x = load_block(buffers[0], &op->x, block);
    if (present(op->updates[1]))
        FOR_TYPE(dtype, add_values, x, load_block(buffers[1], &op->updates[0], block), count);
    if (present(op->updates[0])) {
        const Tensor *last = &op->updates[present(op->updates[1])];
        FOR_TYPE(op->x.dtype, add_values, x, load_block(buffers[1], last, block), count);
        store_block(&op->x, block, x);
    }

    const float *weight = present(op->weight) ? load_block(buffers[1], &op->weight, top_of(block)) : NULL;
    normalise_runs(x, block.rows, width, false, op->epsilon, weight);
    if (present(op->factor)) {
        const float *factor = load_block(buffers[1], &op->factor, top_of(block));
        const float *shift = load_block(buffers[2], &op->shift, top_of(block));
        for (int64_t first = 0; first < count; first += width)
            FOR_TYPE(dtype, modulate_row, x + first, factor, shift, width);
    }
    if (op->silu)
        FOR_TYPE(dtype, activate, x, count);
    store_block(&op->out, block, x);
}

void TUNED(add_norm)(const AddNormOp *op, Workers *workers) {
    for_each_block(workers, &op->out, op->out.columns, add_norm_block, op);
}

FORMULA void apply_gain(Dtype dtype, float *y, float gain, int64_t count) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        y[i] = with_gain(dtype, rounded(dtype, y[i]), gain);
}

// A block's pixels lie side by side in x too, unless one of them is in a margin or on the next line.
static float *load_pixels(float *values, const NormRopeOp *op, Block block, Grid pixel) {
    int64_t first = unpadded_row(op, pixel), margin = (op->out.grid.width - op->x.grid.width) / 2;
    if (margin == 0 || (pixel.width >= margin && pixel.width + block.rows <= op->out.grid.width - margin))
        return load_block(values, &op->x, (Block){first, block.rows, block.column, block.columns});
    for (int64_t m = 0; m < block.rows; m++, pixel = next_pixel(op->out.grid, pixel))
        load_block(values + m * block.columns, &op->x,
                   (Block){unpadded_row(op, pixel), 1, block.column, block.columns});
    return values;
}

static void norm_rope_block(const void *context, Block block, float *const buffers[]) {
    const NormRopeOp *op = context;
    int64_t head_size = op->weight.columns, count = block_elements(block);
    Grid pixel = pixel_at(op->out.grid, block.row);
    float *x = load_pixels(buffers[0], op, block, pixel);
    const float *weight = load_block(buffers[1], &op->weight, (Block){0, 1, 0, head_size});
    normalise_runs(x, count / head_size, head_size, false, op->epsilon, weight);
    FOR_TYPE(midway_type(op->out.dtype, op->rounds_once), apply_gain, x, op->gain, count);
    Turn turn = {buffers[1], buffers[2], {{-1, -1, -1}}};
    for (int64_t m = 0; m < block.rows; m++, pixel = next_pixel(op->out.grid, pixel))
        turn_pixel(&turn, &op->table, op->pairs, moved(op->origin, pixel), x + m * block.columns, block.columns);
    store_block(&op->out, block, x);
}

void TUNED(norm_rope)(const NormRopeOp *op, Workers *workers) {
    for_each_block(workers, &op->out, op->weight.columns, norm_rope_block, op);
}

FORMULA void gate_values(Dtype dtype, float *gates, const float *values, int64_t count) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        gates[i] = swiglu_of(dtype, gates[i], values[i]);
}

static void swiglu_block(const void *context, Block block, float *const buffers[]) {
    const SwigluOp *op = context;
    float *gates = load_block(buffers[0], &op->gates, block);
    FOR_TYPE(op->out.dtype, gate_values, gates, load_block(buffers[1], &op->values, block), block_elements(block));
    store_block(&op->out, block, gates);
}

void TUNED(swiglu)(const SwigluOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, swiglu_block, op);
}

// ---- The gated linear layer
// It is linear/cpu.c's product, for the same channels of two weights at once. A strip's gates and values meet while
// both are still f32 and in the first-level cache.

typedef struct {
    const GatedLinearOp *op;
    int64_t rows, width, depth; // of a full task, and of its stretches of k
    int64_t slabs, slab_floats;
    int64_t kept_rows; // of sums. If one stretch covers k, none outlives its strip
} Plan;

static void store_gated(const Tensor *out, int64_t row, const Slab *slab, float *gates, const float *values) {
    VECTORISED
    for (int64_t n = 0; n < slab->channels; n++)
        gates[n] = swiglu_of(F32, gates[n], values[n]);
    narrow(address_of(*out, row, slab->first), out->dtype, gates, slab->channels);
}

static void run_task(const void *context, int64_t task, float *scratch) {
    const Plan *plan = context;
    const GatedLinearOp *op = plan->op;
    int64_t first = task / plan->slabs * plan->rows, rows = smaller(plan->rows, op->out.rows - first);
    int64_t channel = task % plan->slabs * plan->width;
    Slab gates = slab_at(scratch, &op->gate, &NO_TENSOR, channel, plan->width, plan->depth);
    Slab values = slab_at(scratch + plan->slab_floats, &op->up, &NO_TENSOR, channel, plan->width, plan->depth);
    float *strip = scratch + 2 * plan->slab_floats;

    for (int64_t k = 0; k < op->x.columns; k += plan->depth) {
        int64_t depth = smaller(plan->depth, op->x.columns - k);
        pack_slab(&gates, &op->gate, k, depth);
        pack_slab(&values, &op->up, k, depth);
        for (int64_t m = 0; m < rows; m += STRIP_ROWS) {
            int64_t next = smaller(m + STRIP_ROWS, rows), kept = m % plan->kept_rows;
            Upcoming inputs = upcoming(&op->x, first + next, smaller(STRIP_ROWS, rows - next), k, depth);
            Left left = {strip, next - m, depth, .row_step = depth, .depth_step = 1, .soon = &inputs};
            load_block(strip, &op->x, (Block){first + m, left.rows, k, depth});
            multiply_panels(slab_row(&gates, kept), k ? FROM_SUMS : FROM_ZERO, &left, gates.packed, gates.panels);
            multiply_panels(slab_row(&values, kept), k ? FROM_SUMS : FROM_ZERO, &left, values.packed, values.panels);
            for (int64_t i = 0; i < left.rows && k + depth == op->x.columns; i++)
                store_gated(&op->out, first + m + i, &gates, slab_row(&gates, kept + i), slab_row(&values, kept + i));
        }
    }
}

void TUNED(gated_linear)(const GatedLinearOp *op, Workers *workers) {
    int64_t rows = op->out.rows, channels = op->out.columns, work = 2 * (rows + STRIP_ROWS) * channels * op->x.columns;
    Plan plan = {.op = op, .depth = smaller(op->x.columns, STRETCH)};
    plan.rows = round_up(divide_up(rows, divide_up(rows, TASK_ROWS)), STRIP_ROWS);
    plan.kept_rows = plan.depth == op->x.columns ? STRIP_ROWS : plan.rows;
    int64_t row_tasks = divide_up(rows, plan.rows);
    plan.width = slab_width(channels, 2 * plan.depth, row_tasks, threads_for(workers, work));
    plan.slabs = divide_up(channels, plan.width);
    plan.slab_floats = slab_floats(plan.width, plan.kept_rows, plan.depth);
    int64_t floats = 2 * plan.slab_floats + STRIP_ROWS * plan.depth;
    run_tasks(workers, (Tasks){run_task, &plan, row_tasks * plan.slabs, work, floats});
}
