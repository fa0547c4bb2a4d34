// What the library knows of an op without running it.
#pragma once

#include "runtime/counters.h"
#include "runtime/ops.h"

// Fast attention kernels take no mask that varies by query. One row for all queries only biases the keys.
AttentionPath attention_path(const AttentionOp *op);

// Whether the operands' shapes agree. Kernels trust them, so the stream asks this before each launch.
bool op_is_well_formed(const Op *op);

// Whether the kinds, tensors and settings are equal, bit for bit. Padding, which C leaves undefined, is not compared.
bool same_op(const Op *a, const Op *b);

// Two per multiply-add of the heavy ops. The rest are bound by memory, and count as none.
int64_t op_flops(const Op *op);

// The least traffic that the op can cause: each operand read or written once.
int64_t op_bytes(const Op *op);

// The elements that an operand spans, gaps included. A copy goes where its loops take it, even backwards.
Interval op_reach(const Op *op, int operand);

// ---- Their parts for quantized attention

bool head_means_fit(const HeadMeansOp *op);
bool quantize_tiles_fits(const QuantizeTilesOp *op);
bool int8_attention_fits(const QuantizedAttentionOp *op);
bool fp4_attention_fits(const QuantizedAttentionOp *op);

// As for exact attention. FP4's products with the mean query, 1 in 128 more, are left out.
int64_t quantized_attention_flops(const QuantizedAttentionOp *op);
