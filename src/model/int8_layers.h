// A linear layer in 8 bits. Its input is rotated as its weight was, which leaves their product as it is, and is then
// quantized a row at a time. chapters/10-int8-weights explains why.
#pragma once

#include "runtime/compute.h"
#include "weights/int8_file.h"

Int8Matrix new_int8_matrix(Stream *stream, int64_t rows, int64_t columns, int64_t group);
Int8Matrix quantize_into(Stream *stream, Int8Matrix out, Tensor x);

// The result has the type and the grid of `like`. Both matrices must have one group.
Tensor int8_linear(Stream *stream, Tensor like, Int8Matrix x, Int8Matrix weight, Tensor bias);
