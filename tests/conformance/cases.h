// The one table of op cases, which `ltx2 conformance` and the tests share, and each op's definition in float64.
#pragma once

#include "tests/conformance/trial.h"

// ---- The table (cases.c)

extern const OpCase OP_CASES[];
extern const int OP_CASE_COUNT;

// ---- The ops in float64 (definitions.c)

// Fails unless `result` holds the op's definition to within rounding, and is the trial's image everywhere else.
void check_defined(Trial *trial, const char *result);

// The error allowed to f32 arithmetic, as a share of the size of the terms that went into a result.
#define F32_ERROR 1e-6
#define BF16_ERROR 0x1p-8 // the most that one rounding changes a value by

// What a norm may lose beyond that, as a share of its result. A plain loop over the squares rounds once for each, and
// those of bf16 values round mostly one way. The square root halves the error.
static inline double error_of_squares(const Trial *trial, int64_t count) {
    return trial->by_any_method ? (double)count * 0x1p-25 : 0;
}

#define FOR_EACH_ELEMENT(m, n, tensor)                                                                                 \
    for (int64_t m = 0; (m) < (tensor).rows; (m)++)                                                                    \
        for (int64_t n = 0; (n) < (tensor).columns; (n)++)

// For a definition: what one element of a tensor that the op writes must be.
void expect_in(Trial *trial, Tensor before, int64_t m, int64_t n, double want, double error);

// ---- The heavy ops' cases (cases_heavy.c)

Op draw_linear_few_rows(Trial *trial), draw_linear_wide(Trial *trial), draw_linear_many_rows(Trial *trial);
Op draw_convolution_video(Trial *trial), draw_convolution_deep(Trial *trial), draw_convolution_sound(Trial *trial);
Op draw_attention_plain(Trial *trial), draw_attention_masked(Trial *trial), draw_attention_causal(Trial *trial);
Op draw_neighbourhood_wide(Trial *trial), draw_neighbourhood_narrow(Trial *trial),
    draw_neighbourhood_long(Trial *trial);

// ---- FP8 weights (cases_fp8.c)

Op draw_widen_fp8(Trial *trial);
void define_widen_fp8(Trial *trial, const WidenFp8Op *op);

// ---- Quantized attention's cases and definitions (cases_quantized_attention.c)

Op draw_head_means(Trial *trial), draw_quantize_tiles(Trial *trial);
Op draw_int8_attention(Trial *trial), draw_fp4_attention(Trial *trial);
void define_head_means(Trial *trial, const HeadMeansOp *op);
void define_quantize_tiles(Trial *trial, const QuantizeTilesOp *op);
void define_int8_attention(Trial *trial, const QuantizedAttentionOp *op);
void define_fp4_attention(Trial *trial, const QuantizedAttentionOp *op);

// ---- Those of sparse attention (cases_sparse.c)

Op draw_block_means(Trial *trial), draw_choose_blocks(Trial *trial), draw_sparse_attention(Trial *trial);
void define_block_means(Trial *trial, const BlockMeansOp *op);
void define_choose_blocks(Trial *trial, const ChooseBlocksOp *op);
void define_sparse_attention(Trial *trial, const SparseAttentionOp *op);

// ---- Guidance's cases and definitions (cases_guidance.c)

Op draw_weighted_sum(Trial *trial);
void define_weighted_sum(Trial *trial, const WeightedSumOp *op);
Op draw_moments(Trial *trial);
void define_moments(Trial *trial, const MomentsOp *op);

// ---- The fused ops' cases and definitions (cases_fused.c)

#define DECLARE_FUSED(name, Arguments)                                                                                 \
    Op draw_##name(Trial *trial);                                                                                      \
    void define_##name(Trial *trial, const Arguments *op);
DECLARE_FUSED(add_norm, AddNormOp)
DECLARE_FUSED(norm_rope, NormRopeOp)
DECLARE_FUSED(swiglu, SwigluOp)
DECLARE_FUSED(gated_linear, GatedLinearOp)
DECLARE_FUSED(blend_patches, BlendPatchesOp)
DECLARE_FUSED(take_frame, TakeFrameOp)

// The same for the 8-bit linear layer (cases_int8_linear.c)
DECLARE_FUSED(rotate_quantize, RotateQuantizeOp)
DECLARE_FUSED(int8_linear, Int8LinearOp)
Op draw_int8_linear_deep(Trial *trial);
Op int8_linear_sized(Trial *trial, int64_t rows, int64_t channels, int64_t depth);
double *rotated_by_matrix(Tensor x, int64_t group, Error *error); // [rows, columns], for free()
