// Moving values without changing them. Everything here is the copy op with different loops.
#pragma once

#include "runtime/compute.h"

// COPY(stream, out, x, {count, out step, x step}, ...), with the outermost loop first.
#define COPY(stream, out, x, ...)                                                                                      \
    LAUNCH(stream, COPY, copy, {out, x, sizeof((CopyLoop[]){__VA_ARGS__}) / sizeof(CopyLoop), {__VA_ARGS__}})

void copy_into(Stream *stream, Tensor out, Tensor x);
Tensor copy_as(Stream *stream, Dtype dtype, Tensor x);

// Reads each row as a matrix with `inner` columns, and transposes it.
Tensor transpose_rows(Stream *stream, Tensor x, int64_t inner);

Tensor crop(Stream *stream, Tensor x, Grid origin, Grid size);

// Extends one axis by repeating its first and last slices.
Tensor pad_with_edges(Stream *stream, Tensor x, int axis, int64_t before, int64_t after);

// A block of pixels becomes one pixel with more channels, and back. The channels count through the block fastest.
typedef enum { FRAME_ROW_COLUMN, FRAME_COLUMN_ROW } BlockOrder;
Tensor space_to_depth(Stream *stream, Tensor x, Grid block, BlockOrder order);
Tensor depth_to_space(Stream *stream, Tensor x, Grid block, BlockOrder order);
