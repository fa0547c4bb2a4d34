// The matrix product under all four heavy ops: sums[m][n] += left[m][k] * right[n][k], for each k in order.
//
// The right operand is packed into panels: PANEL of its rows, turned on their side, so that one load fetches the same k
// of many outputs. The left operand is read a number at a time, so it can have any layout.
#pragma once

#include "kernels/simd/tuned.h"

#define pack_panel TUNED(pack_panel)
#define turn_on_side TUNED(turn_on_side)
#define multiply_panels TUNED(multiply_panels)

enum { PANEL = 2 * LANES };

// panel[k][n] = x[row + n][column + k], for k below `depth`. Rows past x's last are zeros.
void pack_panel(float *panel, const Tensor *x, int64_t row, int64_t column, int64_t depth);

// to[k * stride + n] = from[n][k], for LANES rows that lie end to end. `depth`, their length, is a multiple of 16
// bytes.
void turn_on_side(float *to, int64_t stride, const void *from, Dtype dtype, int64_t depth);

// Rows that will be wanted soon, and lie too far apart for the CPU to guess. Asking for them all at once would stall
// it, so a product asks for one of each kind before each panel.
typedef struct {
    const char *row;
    int64_t rows, row_bytes, bytes;
} Upcoming;

static inline Upcoming upcoming(const Tensor *x, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    int64_t bytes = dtype_bytes(x->dtype);
    if (rows <= 0 || columns <= 0)
        return (Upcoming){0};
    return (Upcoming){address_of(*x, row, column), rows, x->stride * bytes, columns * bytes};
}

static inline bool fetch_row(Upcoming *next) {
    if (!next || next->rows == 0)
        return false;
    prefetch(next->row + --next->rows * next->row_bytes, next->bytes);
    return true;
}

// left[m][k] is values[m * row_step + k * depth_step]; or, given the tables, values[row_offsets[m] + depth_offsets[k]].
typedef struct {
    const float *values;
    int64_t rows, depth;
    int64_t row_step, depth_step;
    const int64_t *row_offsets, *depth_offsets;
    Upcoming *soon, *later; // or NULL
} Left;

// The rows of the next strip. Fewer than 4 have too few sums to keep the CPU busy, so 8 are never cut into 6 and 2.
static inline int64_t next_strip(int64_t rows_left) {
    return STRIP_ROWS == 6 && rows_left == 8 ? 4 : smaller(STRIP_ROWS, rows_left);
}

typedef enum { FROM_ZERO, FROM_SUMS } Start;

// `panels` is [count][left->depth][PANEL] and `sums` is [left->rows][count * PANEL]. A sum can stop and be continued
// FROM_SUMS without changing a bit, since it is f32 in memory as in a register.
void multiply_panels(float *sums, Start start, const Left *left, const float *panels, int64_t count);

// ---- Slabs
// What a linear layer and a convolution share. A task of either computes some rows of a slab: a run of output channels.
// It goes along k a stretch at a time, and packs that stretch of the slab's weights from where they are mapped.

// The packed weights are read again for every strip of rows, so they must fit the second-level cache. A task's rows
// repay the packing.
enum { PACKED_FLOATS = 1 << 16, TASK_ROWS = 768, STRETCH = 256 };

typedef struct {
    int64_t first, channels, panels;
    float *packed; // [panels][depth][PANEL]
    float *sums;   // [rows][panels * PANEL]
    float *bias;   // or NULL
} Slab;

// The channels in a slab: as many as the cache allows, unless that leaves threads without a task.
static inline int64_t slab_width(int64_t channels, int64_t depth, int64_t row_tasks, int threads) {
    int64_t panels = divide_up(channels, PANEL), most = clamped(PACKED_FLOATS / depth, PANEL, 256) / PANEL;
    int64_t slabs = round_up(divide_up(panels, most), divide_up(threads, row_tasks));
    return divide_up(panels, slabs) * PANEL;
}

static inline int64_t slab_floats(int64_t width, int64_t rows, int64_t depth) {
    return round_up(width * (depth + rows + 1), LINE_FLOATS);
}

static inline Slab slab_at(float *scratch, const Tensor *weight, const Tensor *bias, int64_t first, int64_t width,
                           int64_t depth) {
    Slab slab = {.first = first, .channels = smaller(width, weight->rows - first), .packed = scratch + width};
    slab.panels = divide_up(slab.channels, PANEL);
    slab.sums = slab.packed + width * depth;
    slab.bias = present(*bias) ? load_block(scratch, bias, (Block){0, 1, first, slab.channels}) : NULL;
    return slab;
}

static inline void pack_slab(const Slab *slab, const Tensor *weight, int64_t k, int64_t depth) {
    for (int64_t panel = 0; panel < slab->panels; panel++)
        pack_panel(slab->packed + panel * depth * PANEL, weight, slab->first + panel * PANEL, k, depth);
}

static inline float *slab_row(const Slab *slab, int64_t row) {
    return slab->sums + row * slab->panels * PANEL;
}

// Stores `rows` rows of sums, from `row` on, in out's from `out_row` on.
static inline void store_slab_rows(const Slab *slab, int64_t row, int64_t rows, const Tensor *out, int64_t out_row) {
    store_sums(out, (Block){out_row, rows, slab->first, slab->channels}, slab_row(slab, row), slab->panels * PANEL,
               slab->bias);
}
