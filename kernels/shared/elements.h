// How a kernel on the host finds one element of a tensor, or one pixel of a clip.
#pragma once

#include "runtime/numbers.h"
#include "runtime/ops.h"

static inline float element(Tensor tensor, int64_t row, int64_t column) {
    return load_element(tensor.data, tensor.dtype, row * tensor.stride + column);
}

// Rounds to the tensor's type.
static inline void set_element(Tensor tensor, int64_t row, int64_t column, float value) {
    store_element(tensor.data, tensor.dtype, row * tensor.stride + column, value);
}

static inline void *address_of(Tensor tensor, int64_t row, int64_t column) {
    return (char *)tensor.data + (row * tensor.stride + column) * dtype_bytes(tensor.dtype);
}

// The row that an index picks for `row`, or the row itself if there is no index.
static inline int64_t indexed(Tensor index, int64_t row) {
    return present(index) ? ((const int32_t *)index.data)[row * index.stride] : row;
}

// The frame, row and column of the pixel that comes `index`th in a grid.
static inline Grid pixel_at(Grid grid, int64_t index) {
    return (Grid){{index / (grid.height * grid.width), index / grid.width % grid.height, index % grid.width}};
}

static inline Grid moved(Grid pixel, Grid by) {
    return (Grid){{pixel.frames + by.frames, pixel.height + by.height, pixel.width + by.width}};
}

// The inverse of pixel_at, except that frames wrap round: every clip is a ring.
static inline int64_t row_at(Grid grid, Grid pixel) {
    return (pixel.frames % grid.frames * grid.height + pixel.height) * grid.width + pixel.width;
}
