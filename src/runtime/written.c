#include "runtime/written.h"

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

Written written_rows(const char *name, Tensor tensor, int64_t slabs, Interval rows) {
    Written written = begin(name, tensor, slabs * rows.count, rows.first);
    add_loop(&written, slabs, tensor.rows / slabs * tensor.stride);
    add_loop(&written, rows.count, tensor.stride);
    add_loop(&written, tensor.columns, 1);
    return written;
}

Written written_whole(const char *name, Tensor tensor) {
    return written_rows(name, tensor, 1, (Interval){0, tensor.rows});
}

Written written_box(const char *name, Tensor ring, Grid origin, Grid size) {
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

Written written_by_copy(CopyOp op) {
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
