// How the op cases draw their sizes and operands.
#pragma once

#include "tests/conformance/cases.h"

// From 1 to `most`; in a large trial, from `low` to `high`.
static inline int64_t size(Trial *trial, int64_t most, int64_t low, int64_t high) {
    return trial->large ? between(trial, low, high) : between(trial, 1, most);
}

static inline Grid grid_between(Trial *trial, Grid low, Grid high) {
    Grid grid;
    for (int axis = 0; axis < AXES; axis++)
        grid.axis[axis] = between(trial, low.axis[axis], high.axis[axis]);
    return grid;
}

static inline Grid grid_size(Trial *trial, Grid most, Grid low, Grid high) {
    return trial->large ? grid_between(trial, low, high) : grid_between(trial, grid_of(1, 1, 1), most);
}

static inline Tensor floats(Trial *trial, int64_t rows, int64_t columns, float low, float high) {
    return randomised(trial, blank_tensor(trial, F32, rows, columns, columns + between(trial, 0, 1), 0), low, high);
}

static inline Tensor input_like(Trial *trial, Tensor x) {
    return on_grid(any_input(trial, x.rows, x.columns), x.grid);
}

static inline Tensor output_like(Trial *trial, Tensor x) {
    return on_grid(any_output(trial, x.rows, x.columns), x.grid);
}

static inline Tensor maybe_in_place(Trial *trial, Tensor x) {
    return x.stride && coin(trial) ? x : output_like(trial, x);
}

static inline Tensor maybe_weight(Trial *trial, int64_t columns) {
    return coin(trial) ? any_weight(trial, 1, columns) : NO_TENSOR;
}

// An input whose columns are a multiple of `unit`. Large ones are by turns narrow and wider than a block.
static inline Tensor matrix(Trial *trial, int64_t unit) {
    int64_t columns = round_up(coin(trial) ? size(trial, 9, 3, 40) : size(trial, 150, 1030, 2500), tidied(trial, unit));
    return any_input(trial, size(trial, 20, 1, 9) + (trial->large ? 70000 / columns : 0), columns);
}

// Picks one of `count` rows for each of `rows`.
static inline Tensor any_index(Trial *trial, int64_t rows, int64_t count) {
    Tensor index = blank_tensor(trial, I32, rows, 1, between(trial, 1, 2), 0);
    for (int64_t m = 0; m < rows; m++)
        *(int32_t *)address_of(index, m, 0) = (int32_t)between(trial, 0, count - 1);
    return index;
}
