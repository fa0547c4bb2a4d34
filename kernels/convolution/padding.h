// What a convolution reads beyond the edges of its clip.
#pragma once

#include "kernels/shared/elements.h"

enum { ZERO_PIXEL = -1 };

// The position in [0, length) that stands in for `position`, or ZERO_PIXEL.
static inline int64_t padded(int64_t position, int64_t length, Padding padding) {
    if (position >= 0 && position < length)
        return position;
    if (padding == PAD_ZEROS)
        return ZERO_PIXEL;
    if (padding == PAD_REPEAT || length == 1)
        return clamped(position, 0, length - 1);
    int64_t period = 2 * (length - 1), phase = (position < 0 ? -position : position) % period;
    return smaller(phase, period - phase);
}

// The row of x under the kernel's first tap when that is at `pixel` of the output, or ZERO_PIXEL.
static inline int64_t source_row(const ConvolutionOp *op, Grid pixel) {
    Grid grid = op->x.grid;
    Grid source = {{padded(op->range.first + pixel.frames - op->before.frames, op->range.total, op->time_padding),
                    padded(pixel.height - op->before.height, grid.height, op->space_padding),
                    padded(pixel.width - op->before.width, grid.width, op->space_padding)}};
    if (source.frames == ZERO_PIXEL || source.height == ZERO_PIXEL || source.width == ZERO_PIXEL)
        return ZERO_PIXEL;
    return row_at(grid, source);
}

// How far a tap is from the kernel's first.
static inline Grid tap_offset(const ConvolutionOp *op, int64_t tap) {
    Grid offset = pixel_at(op->kernel, tap);
    offset.frames *= op->dilation;
    return offset;
}
