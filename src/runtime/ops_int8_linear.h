// The two ops of a linear layer in 8 bits. Their sums are of integers, or have one order, so every kernel on every
// device gives the same bytes.
#pragma once

#include "runtime/tensor.h"

// A matrix in 8 bits: element [m][k] stands for scales[m] * codes[m][k].
typedef struct {
    Tensor scales; // F32 [rows, 1]
    Tensor codes;  // I8
} Quantized;

enum {
    MAX_ROTATION = 256,
    MAX_INT8_DEPTH = (1 << 17) - 1, // so many products of two codes still fit an i32
};

// 1, 4, 16, 64 or 256
static inline bool is_rotation_size(int64_t group) {
    return group >= 1 && group <= MAX_ROTATION && (group & (group - 1)) == 0 && group % 3 == 1;
}

// Each run of `group` columns is multiplied by H / sqrt(group), where H is a Kronecker power of the matrix with the
// rows (1 1 1 -1), (1 1 -1 1), (1 -1 1 1) and (-1 1 1 1). With y for the rotated row,
//   scales[m] = max(the largest |y| / 127, 1e-30), codes[m][k] = the whole number nearest to y[k] * (1 / scales[m]).
// A code cannot be a NaN, so one comes out through its row's scale.
typedef struct {
    Tensor scales, x, codes;
    int64_t group; // 1 rotates nothing
} RotateQuantizeOp;

// out[m][n] = round(sum * (x.scales[m] * weight.scales[n]) + bias[n]), where the sum over k of
// x.codes[m][k] * weight.codes[n][k] is exact, and is then rounded to f32.
typedef struct {
    Tensor out;
    Quantized x, weight;
    Tensor bias; // [1, n], or absent
} Int8LinearOp;
