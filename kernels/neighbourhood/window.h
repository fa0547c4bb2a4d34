// Which keys a pixel sees in neighbourhood attention.
#pragma once

#include "kernels/attention/softmax.h"

typedef struct {
    Grid first, size; // among the keys, with frames counted from the start of the clip
} Window;

// `query` is a pixel of q.
static inline Window window_of(const NeighbourhoodOp *op, Grid query) {
    Grid clip = {{op->range.total, op->k.grid.height, op->k.grid.width}};
    Grid centre = moved(query, (Grid){{op->range.first, 0, op->key_margin}});
    Window window;
    for (int axis = 0; axis < AXES; axis++) {
        int64_t size = smaller(op->window.axis[axis], clip.axis[axis]);
        window.size.axis[axis] = size;
        window.first.axis[axis] = clamped(centre.axis[axis] - size / 2, 0, clip.axis[axis] - size);
    }
    return window;
}

// The row of v that goes with a pixel of k.
static inline int64_t value_row(const NeighbourhoodOp *op, Grid key) {
    int64_t missing = (op->k.grid.width - op->v.grid.width) / 2;
    key.width = clamped(key.width - missing, 0, op->v.grid.width - 1);
    return row_at(op->v.grid, key);
}

static inline Head neighbourhood_head(const NeighbourhoodOp *op, int64_t head) {
    int64_t size = op->q.columns / op->heads;
    return (Head){.out = columns_of(op->out, head * size, size),
                  .q = columns_of(op->q, head * size, size),
                  .k = columns_of(op->k, head * size, size),
                  .v = columns_of(op->v, head * size, size)};
}
