// What the rungs of the norm ladder share. To them, each group of columns that is normalised by itself is a row.
#pragma once

#include "kernels/shared/runs.cuh"

#include "kernels/norm/formulas.h"

typedef struct {
    int64_t row, first; // where it starts in the operands
} NormRow;

static inline int64_t norm_rows(const NormOp *op) {
    return op->x.rows * (op->x.columns / op->group);
}

static inline NormRow norm_row(const NormOp *op, int64_t number) {
    if (op->x.columns == op->group)
        return {number, 0};
    int64_t groups = op->x.columns / op->group;
    return {number / groups, number % groups * op->group};
}

static __device__ __forceinline__ void finish_element(const NormOp *op, NormRow row, int64_t i, float mean,
                                                      float inverse) {
    int64_t column = row.first + i;
    float y = (read_one(op->x, row.row, column) - mean) * inverse;
    if (present(op->weight))
        y *= read_one(op->weight, 0, i);
    y = rounded(op->out.dtype, y);
    if (present(op->scale)) {
        int64_t source = indexed(op->index, row.row);
        y = modulate(y, read_one(op->scale, source, column), read_one(op->shift, source, column));
    }
    write_one(op->out, row.row, column, y);
}

// Adds up a value over each team of `lanes` neighbours, a power of two, and gives every lane its team's total. Each
// step swaps partial sums between two halves, register to register. For a whole warp this is the reference's fold().
static __device__ __forceinline__ float sum_over_lanes(float value, int lanes) {
    for (int half = lanes / 2; half > 0; half /= 2)
        value += __shfl_xor_sync(ALL_LANES, value, half);
    return value;
}
