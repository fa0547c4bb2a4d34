// A tensor is a matrix: a row per token, pixel or sample, and a column per channel. A video is the same matrix with
// its rows in frame, row, column order. Tensors are views, passed by value; an arena or a mapped file owns the memory.
#pragma once

#include <stdbool.h>

#include "runtime/dtype.h"

enum { TIME, HEIGHT, WIDTH, AXES };

typedef union {
    struct {
        int64_t frames, height, width;
    };
    int64_t axis[AXES];
} Grid;

typedef struct {
    int64_t first, count;
} Interval;

typedef struct {
    void *data; // device memory: only kernels may look behind it
    Dtype dtype;
    int64_t rows, columns;
    int64_t stride; // elements from one row to the next; 0 repeats a single row
    Grid grid;      // its volume is `rows`; a plain sequence is {rows, 1, 1}
} Tensor;

#define NO_TENSOR ((Tensor){0})

static inline bool present(Tensor tensor) {
    return tensor.rows > 0;
}

static inline int64_t grid_volume(Grid grid) {
    return grid.frames * grid.height * grid.width;
}

static inline Grid grid_of(int64_t frames, int64_t height, int64_t width) {
    return (Grid){{frames, height, width}};
}

static inline Grid grid_times(Grid a, Grid b) {
    return grid_of(a.frames * b.frames, a.height * b.height, a.width * b.width);
}

static inline bool same_grid(Grid a, Grid b) {
    return a.frames == b.frames && a.height == b.height && a.width == b.width;
}

static inline Tensor tensor_at(void *data, Dtype dtype, int64_t rows, int64_t columns) {
    return (Tensor){data, dtype, rows, columns, columns, grid_of(rows, 1, 1)};
}

// The bytes that hold the elements: a repeated row counts once, and the gaps between rows do not count.
static inline int64_t tensor_bytes(Tensor tensor) {
    return (tensor.stride ? tensor.rows : 1) * tensor.columns * dtype_bytes(tensor.dtype);
}

// ---- Views. None of them moves data.

static inline Tensor shifted(Tensor tensor, int64_t elements) {
    // In integers, because the address may be one that the host cannot point at.
    tensor.data = (void *)((uintptr_t)tensor.data + (uintptr_t)(elements * dtype_bytes(tensor.dtype)));
    return tensor;
}

static inline Tensor on_grid(Tensor tensor, Grid grid) {
    tensor.grid = grid;
    tensor.rows = grid_volume(grid);
    return tensor;
}

static inline Tensor rows_of(Tensor tensor, int64_t first, int64_t count) {
    return on_grid(shifted(tensor, first * tensor.stride), grid_of(count, 1, 1));
}

static inline Tensor columns_of(Tensor tensor, int64_t first, int64_t count) {
    tensor.columns = count;
    return shifted(tensor, first);
}

static inline Tensor frames_of(Tensor tensor, int64_t first, int64_t count) {
    Grid grid = grid_of(count, tensor.grid.height, tensor.grid.width);
    return on_grid(shifted(tensor, first * grid.height * grid.width * tensor.stride), grid);
}

static inline Tensor reshaped(Tensor contiguous, int64_t columns) {
    return tensor_at(contiguous.data, contiguous.dtype, contiguous.rows * contiguous.columns / columns, columns);
}

// One row seen `rows` times. Any other tensor is returned as it is.
static inline Tensor repeated(Tensor tensor, int64_t rows) {
    if (tensor.rows != 1 || rows == 1)
        return tensor;
    tensor.stride = 0;
    return on_grid(tensor, grid_of(rows, 1, 1));
}
