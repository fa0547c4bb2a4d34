// The ops as functions of tensors, which is how model code is written. Nearly all are one launch. A result has the
// type of the first operand, and a second operand of one row serves every row.
#pragma once

#include "runtime/stream.h"

#define LAUNCH(stream, KIND, name, ...) launch(stream, (Op){.kind = OP_##KIND, .name = __VA_ARGS__})

// ---- These make a new tensor

Tensor new_like(Stream *stream, Tensor tensor);
Tensor filled(Stream *stream, Dtype dtype, int64_t rows, int64_t columns, float value);

Tensor linear(Stream *stream, Tensor x, Tensor weight, Tensor bias);
Tensor attention(Stream *stream, AttentionOp operands);                  // unless `out` is given
Tensor normalise(Stream *stream, NormOp operands);                       // `group` 0 means the whole row
Tensor rms_norm(Stream *stream, Tensor x, Tensor weight, float epsilon); // in groups as wide as the weight, if any
Tensor multiply_add(Stream *stream, Tensor x, float offset, Tensor factor, Tensor addend);
Tensor combined(Stream *stream, Tensor x, CombineFunction function, Tensor y);
Tensor sinusoids(Stream *stream, Dtype dtype, Tensor positions, Tensor frequencies);
Tensor gather(Stream *stream, Tensor table, Tensor indices);

Tensor linear_into(Stream *stream, Tensor out, Tensor x, Tensor weight, Tensor bias); // returns `out`

// ---- These overwrite `x` and return it

Tensor fill(Stream *stream, Tensor x, float value);
Tensor map(Stream *stream, Tensor x, MapFunction function, float a, float b);
Tensor silu(Stream *stream, Tensor x);
Tensor gelu(Stream *stream, Tensor x);
Tensor affine(Stream *stream, Tensor x, float scale, float offset);
Tensor combine(Stream *stream, Tensor x, CombineFunction function, Tensor y);
Tensor add(Stream *stream, Tensor x, Tensor y);
Tensor multiply(Stream *stream, Tensor x, Tensor y);
Tensor rotate(Stream *stream, Tensor x, Tensor table, int64_t head_size);

// ---- These move values without changing them. All are the copy op, with different loops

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
