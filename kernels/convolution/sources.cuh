// The table that makes a convolution a matrix product: for each of a block's pixels and each tap, the row of x that
// lies under it. Padding, dilation and rings are all settled here, once, and the product's loop only looks rows up.
#pragma once

#include "kernels/shared/gpu.cuh"

#include "kernels/convolution/padding.h"

// A row's number, not its offset, so 32 bits are enough: a clip of 1920x1088x241 has 5e8 pixels. Or ZERO_PIXEL.
typedef int32_t Source;

// sources[tap] = source_row() for output row m, with each axis worked out no more often than it changes.
static __device__ __forceinline__ void list_sources(Source *sources, const ConvolutionOp *op, int64_t m) {
    Grid pixel = pixel_at(op->out.grid, m), grid = op->x.grid;
    for (int64_t later = 0; later < op->kernel.frames; later++) {
        int64_t time = op->range.first + pixel.frames + later * op->dilation - op->before.frames;
        int64_t frame = m < op->out.rows ? padded(time, op->range.total, op->time_padding) : (int64_t)ZERO_PIXEL;
        for (int64_t down = 0; down < op->kernel.height; down++) {
            int64_t row = padded(pixel.height + down - op->before.height, grid.height, op->space_padding);
            int64_t start = row_at(grid, {{frame, row, 0}});
            for (int64_t across = 0; across < op->kernel.width; across++) {
                int64_t column = padded(pixel.width + across - op->before.width, grid.width, op->space_padding);
                bool is_zero = frame == ZERO_PIXEL || row == ZERO_PIXEL || column == ZERO_PIXEL;
                *sources++ = is_zero ? (Source)ZERO_PIXEL : (Source)(start + column);
            }
        }
    }
}

static inline int64_t table_bytes(const ConvolutionOp *op, int64_t pixels) {
    return pixels * grid_volume(op->kernel) * (int64_t)sizeof(Source);
}

// Why a block cannot work from such a table, or NULL if it can. `shared_bytes` is all that it needs.
static inline const char *unfit_for_table(const Gpu *gpu, const ConvolutionOp *op, int64_t shared_bytes) {
    if (op->x.rows > INT32_MAX || op->weight.columns > INT32_MAX / 2)
        return "too many pixels or channels";
    return shared_bytes > gpu->shared_bytes ? "too many taps for shared memory" : NULL;
}
