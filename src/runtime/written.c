#include "runtime/written.h"

#include "runtime/numbers.h"
#include "runtime/sparse_shapes.h"

static Written begin(const char *name, Tensor tensor, int64_t rows, int64_t first_row) {
    return (Written){name,
                     tensor.data,
                     tensor.dtype,
                     .rows = rows,
                     .columns = tensor.columns,
                     .first = first_row * tensor.stride,
                     .span = (tensor.rows - 1) * tensor.stride + tensor.columns};
}

// Adds a loop inside the others, or lengthens the last one if this one fills its step.
static void add_loop(Written *written, int64_t count, int64_t step) {
    int last = written->depth - 1;
    if (count == 1)
        return;
    if (last >= 0 && written->loops[last].step == count * step)
        count *= written->loops[--written->depth].count;
    written->loops[written->depth].count = count;
    written->loops[written->depth++].step = step;
}

// The same rows of each of the tensor's equal slabs.
static Written rows_in_slabs(const char *name, Tensor tensor, int64_t slabs, Interval rows) {
    Written written = begin(name, tensor, slabs * rows.count, rows.first);
    add_loop(&written, slabs, tensor.rows / slabs * tensor.stride);
    add_loop(&written, rows.count, tensor.stride);
    add_loop(&written, tensor.columns, 1);
    return written;
}

static Written whole(const char *name, Tensor tensor) {
    return rows_in_slabs(name, tensor, 1, (Interval){0, tensor.rows});
}

static Written box(const char *name, Tensor ring, Grid origin, Grid size) {
    Grid grid = ring.grid;
    int64_t first_row = (origin.frames % grid.frames * grid.height + origin.height) * grid.width + origin.width;
    Written written = begin(name, ring, grid_volume(size), first_row);
    if (origin.frames % grid.frames + size.frames > grid.frames)
        written.span = ring.rows * ring.stride;
    add_loop(&written, size.frames, grid.height * grid.width * ring.stride);
    add_loop(&written, size.height, grid.width * ring.stride);
    add_loop(&written, size.width, ring.stride);
    add_loop(&written, ring.columns, 1);
    return written;
}

// In the order of `out`, whatever that of the copy's loops.
static Written copied(CopyOp op) {
    Written written = begin("out", op.out, 1, 0);
    int64_t elements = 1;
    for (int done = 0; done < op.depth; done++) {
        int widest = done;
        for (int i = done; i < op.depth; i++)
            widest = op.loops[i].out_step > op.loops[widest].out_step ? i : widest;
        add_loop(&written, op.loops[widest].count, op.loops[widest].out_step);
        elements *= op.loops[widest].count;
        op.loops[widest] = op.loops[done];
    }
    if (written_run(&written, 0).count % written.columns != 0) // it does not write whole rows
        written.columns = written.depth > 0 ? written.loops[written.depth - 1].count : 1;
    written.rows = elements / written.columns;
    return written;
}

static int attended(const AttentionOp *op, Written *written) {
    AttentionPart part = attention_part(op);
    *written = rows_in_slabs("out", op->out, op->heads_first ? op->heads : 1, part.queries);
    return !part.suspends;
}

static int attended_quantized(const QuantizedAttentionOp *op, Written *written) {
    *written = rows_in_slabs("out", op->out, op->heads.stacked ? op->heads.count : 1, (Interval){0, op->query_count});
    return !present(op->state);
}

// A tile's step is its last field, and padding follows.
static Written tiles(const QuantizeTilesOp *op) {
    int64_t used = tile_layout(op->format, op->heads.size).step + (int64_t)sizeof(float);
    Written written = whole("out", columns_of(op->out, 0, used));
    written.packed = true;
    return written;
}

static Written blended(const BlendOp *op, int64_t patch) {
    return box("out", op->out, op->origin, grid_times(op->tile.grid, grid_of(1, patch, patch)));
}

int op_written(const Op *op, Written written[MAX_WRITTEN]) {
    written[0] = whole("out", op->tensors[0]);
    switch (op->kind) {
    case OP_ATTENTION: return attended(&op->attention, written);
    case OP_SPARSE_ATTENTION: return attended((AttentionOp[]){exact_form(&op->sparse_attention)}, written);
    case OP_INT8_ATTENTION:
    case OP_FP4_ATTENTION: return attended_quantized(&op->int8_attention, written);
    case OP_QUANTIZE_TILES: written[0] = tiles(&op->quantize_tiles); return 1;
    case OP_COPY: written[0] = copied(op->copy); return 1;
    case OP_BLEND: written[0] = blended(&op->blend, 1); return 1;
    case OP_BLEND_PATCHES: written[0] = blended(&op->blend_patches, PATCH_SIDE); return 1;
    case OP_ROTATE_QUANTIZE:
        written[0].name = "scales";
        written[1] = whole("codes", op->rotate_quantize.codes);
        return 2;
    case OP_CHOOSE_BLOCKS: written[1] = whole("bias", op->choose_blocks.bias); return 2;
    case OP_ADD_NORM: written[1] = whole("x", op->add_norm.x); return 1 + present(op->add_norm.updates[0]);
    case OP_TAKE_FRAME:
        written[1] = box("canvas", op->take_frame.canvas, op->take_frame.origin, op->take_frame.out.grid);
        return 2;
    case OP_YUV: written[1] = whole("alarm", op->yuv.alarm); return 1 + present(op->yuv.alarm);
    default: return 1;
    }
}

Interval written_run(const Written *written, int64_t index) {
    Interval run = {written->first, 1};
    for (int i = written->depth - 1; i >= 0; i--) {
        int64_t count = written->loops[i].count, step = written->loops[i].step;
        if (i == written->depth - 1 && step == 1)
            run.count = count - index % count;
        run.first += index % count * step;
        index /= count;
    }
    run.first %= written->span;
    return (Interval){run.first, smaller(run.count, written->span - run.first)};
}
