// Convolution as a matrix product whose left operand is never written out. A task takes a box of output pixels and
// widens the patch of input under it, padding included, a few channels at a time. In that patch, the value for a pixel
// and a k lies at the pixel's offset plus the k's, so two small tables stand in for an im2col buffer.
#include "kernels/convolution/padding.h"
#include "kernels/linear/panels.h"

enum { BOX_SIDE = 32 };

typedef struct {
    const ConvolutionOp *op;
    Grid box;         // of a full task
    int64_t channels; // in a patch
    int64_t depth;    // those channels' taps: one stretch of k
    int64_t width, slabs;
} Plan;

static Grid patch_under(const ConvolutionOp *op, Grid box) {
    return moved(box, tap_offset(op, grid_volume(op->kernel) - 1));
}

typedef struct {
    Grid size;
    int64_t *sources; // for each pixel, its row of x or ZERO_PIXEL
    int64_t *row_offsets, *depth_offsets;
    float *values; // [pixels][plan->channels]
} Patch;

static int64_t table_floats(const Plan *plan) {
    int64_t entries = grid_volume(patch_under(plan->op, plan->box)) + grid_volume(plan->box) + plan->depth;
    return round_up(entries * (int64_t)(sizeof(int64_t) / sizeof(float)), LINE_FLOATS);
}

static Patch patch_at(float *scratch, const Plan *plan, Box box) {
    const ConvolutionOp *op = plan->op;
    Patch patch = {patch_under(op, box.size), (int64_t *)scratch, .values = scratch + table_floats(plan)};
    patch.row_offsets = patch.sources + grid_volume(patch.size);
    patch.depth_offsets = patch.row_offsets + grid_volume(box.size);

    int64_t *source = patch.sources, *row_offset = patch.row_offsets, taps = grid_volume(op->kernel);
    FOR_EACH_PIXEL(pixel, patch.size) {
        *source++ = source_row(op, moved(box.first, pixel));
    }
    FOR_EACH_PIXEL(pixel, box.size) {
        *row_offset++ =
            ((pixel.frames * patch.size.height + pixel.height) * patch.size.width + pixel.width) * plan->channels;
    }
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t offset = row_at(patch.size, tap_offset(op, tap)) * plan->channels;
        for (int64_t channel = 0; channel < plan->channels; channel++)
            patch.depth_offsets[channel * taps + tap] = offset + channel;
    }
    return patch;
}

FORMULA void load_patch(Dtype dtype, const Patch *patch, const Plan *plan, int64_t first, int64_t channels) {
    const char *column = address_of(plan->op->x, 0, first);
    int64_t pixels = grid_volume(patch->size), row_bytes = plan->op->x.stride * dtype_bytes(dtype);
    for (int64_t i = 0; i < pixels; i++) {
        float *values = patch->values + i * plan->channels;
        if (patch->sources[i] == ZERO_PIXEL)
            memset(values, 0, (size_t)channels * sizeof *values);
        else
            widen_run(dtype, values, column + patch->sources[i] * row_bytes, channels);
    }
}

// A box's pixels are neighbouring rows of the output as far as it spans the clip's width and height.
static void store_box(const Slab *slab, const Tensor *out, Box box) {
    int64_t run = box.size.width;
    if (box.size.width == out->grid.width)
        run *= box.size.height * (box.size.height == out->grid.height ? box.size.frames : 1);
    for (int64_t row = 0; row < grid_volume(box.size); row += run)
        store_slab_rows(slab, row, run, out, row_at(out->grid, moved(box.first, pixel_at(box.size, row))));
}

static void run_task(const void *context, int64_t task, float *scratch) {
    const Plan *plan = context;
    const ConvolutionOp *op = plan->op;
    Box box = box_at(op->out.grid, plan->box, task / plan->slabs);
    Slab slab = slab_at(scratch, &op->weight, &op->bias, task % plan->slabs * plan->width, plan->width, plan->depth);
    Patch patch = patch_at(scratch + slab_floats(plan->width, grid_volume(plan->box), plan->depth), plan, box);

    int64_t taps = grid_volume(op->kernel);
    for (int64_t first = 0; first < op->x.columns; first += plan->channels) {
        int64_t channels = smaller(plan->channels, op->x.columns - first);
        Left left = {patch.values, grid_volume(box.size), channels * taps, .row_offsets = patch.row_offsets,
                     .depth_offsets = patch.depth_offsets};
        FOR_TYPE(op->x.dtype, load_patch, &patch, plan, first, channels);
        pack_slab(&slab, &op->weight, first * taps, left.depth);
        multiply_panels(slab.sums, first ? FROM_SUMS : FROM_ZERO, &left, slab.packed, slab.panels);
    }
    store_box(&slab, &op->out, box);
}

// About TASK_ROWS pixels, roughly square so that the patch has little border.
static Grid box_for(Grid grid) {
    Grid box = {.width = even_part(grid.width, BOX_SIDE)};
    box.height = even_part(grid.height, TASK_ROWS / box.width);
    box.frames = even_part(grid.frames, TASK_ROWS / (box.width * box.height));
    return box;
}

void TUNED(convolution)(const ConvolutionOp *op, Workers *workers) {
    int64_t taps = grid_volume(op->kernel), work = op->out.rows * op->weight.rows * op->weight.columns;
    Plan plan = {.op = op, .box = box_for(op->out.grid)};
    int64_t boxes = grid_volume(boxes_in(op->out.grid, plan.box));
    plan.channels = smaller(op->x.columns, round_up(divide_up(STRETCH, taps), LINE_FLOATS));
    plan.depth = plan.channels * taps;
    plan.width = slab_width(op->out.columns, plan.depth, boxes, threads_for(workers, work));
    plan.slabs = divide_up(op->out.columns, plan.width);
    int64_t floats = slab_floats(plan.width, grid_volume(plan.box), plan.depth) + table_floats(&plan) +
                     grid_volume(patch_under(op, plan.box)) * plan.channels;
    run_tasks(workers, (Tasks){run_task, &plan, boxes * plan.slabs, work, floats});
}
