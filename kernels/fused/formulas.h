// The arithmetic that the fused ops add to the plain ones'. `rounded` stands wherever the chain stored a value.
#pragma once

#include "kernels/elementwise/formulas.h"
#include "kernels/shared/elements.h"

// The type that a value is rounded to on its way through an op. Rounding to F32 changes nothing.
FORMULA Dtype midway_type(Dtype stored, bool rounds_once) {
    return rounds_once ? F32 : stored;
}

FORMULA float scaled_and_shifted(Dtype dtype, float y, float factor, float shift) {
    return rounded(dtype, rounded(dtype, y * factor) + shift);
}

FORMULA float with_gain(Dtype dtype, float y, float gain) {
    return gain == 1 ? y : rounded(dtype, mapped(MAP_AFFINE, y, gain, 0));
}

FORMULA float swiglu_of(Dtype dtype, float gate, float value) {
    return rounded(dtype, silu(gate)) * value;
}

// The row of x that a pixel of out is made from.
static inline int64_t unpadded_row(const NormRopeOp *op, Grid pixel) {
    int64_t margin = (op->out.grid.width - op->x.grid.width) / 2;
    pixel.width = clamped(pixel.width - margin, 0, op->x.grid.width - 1);
    return row_at(op->x.grid, pixel);
}
