// The instructions for 4 bits, which sm_120 and sm_121 have. src/devices/emu/ptx_fp4.cuh does the same things on the
// host.
//
// As in ptx.cuh, a register of lane l holds the bytes from l % 4 * 4 on of row l / 4 of a block that is 16 bytes wide.
// Those are now eight codes, the first in the lowest bits. Blocks and sums keep their order.
#pragma once

#include "kernels/shared/ptx.cuh"

// Code for plain sm_120 may not use them. That for the family, 120f, may; before CUDA 12.9, only that for 120a.
#if __CUDA_ARCH_FAMILY_SPECIFIC__ / 100 == 12 || defined(__CUDA_ARCH_FEAT_SM120_ALL)
#define COMPILING_WITH_FP4
#endif

#ifndef __CUDACC__
#include "devices/emu/ptx_fp4.cuh"
#else

// Kernels that use them must still compile for other cards, but are never chosen there.
#ifdef COMPILING_WITH_FP4
#define FP4_PTX(...) asm volatile(__VA_ARGS__)
#else
#define FP4_PTX(...) __trap()
#endif

// The whole warp computes sums[16][8] += a[16][64] * transpose(b[8][64]), from FP4 into f32. Each 16 codes of a row are
// multiplied by a scale, and a register holds a row's four. Lane l gives those of a's row l / 4 + l % 2 * 8, and of b's
// row l / 4.
static __device__ __forceinline__ void mma_fp4(float sums[4], const uint32_t a[4], uint32_t a_scales,
                                               const uint32_t b[2], uint32_t b_scales) {
    FP4_PTX("mma.sync.aligned.kind::mxf4nvf4.block_scale.scale_vec::4X.m16n8k64.row.col.f32.e2m1.e2m1.f32.ue4m3 "
            "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3}, {%10}, {0,0}, {%11}, {0,0};"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]), "r"(a_scales), "r"(b_scales));
}

// Rounds eight floats to FP4 codes. A NaN becomes 6.
static __device__ __forceinline__ uint32_t e2m1_codes(const float x[8]) {
    uint32_t codes = 0;
    FP4_PTX("{ .reg .b8 p, q, r, s;"
            "  cvt.rn.satfinite.e2m1x2.f32 p, %2, %1; cvt.rn.satfinite.e2m1x2.f32 q, %4, %3;"
            "  cvt.rn.satfinite.e2m1x2.f32 r, %6, %5; cvt.rn.satfinite.e2m1x2.f32 s, %8, %7;"
            "  mov.b32 %0, {p, q, r, s}; }"
            : "=r"(codes)
            : "f"(x[0]), "f"(x[1]), "f"(x[2]), "f"(x[3]), "f"(x[4]), "f"(x[5]), "f"(x[6]), "f"(x[7]));
    return codes;
}

// Rounds two floats that are not negative to scales, the first in the low byte.
static __device__ __forceinline__ uint32_t e4m3_pair(float first, float second) {
    uint16_t pair = 0;
    FP4_PTX("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(second), "f"(first));
    return pair;
}

#endif
