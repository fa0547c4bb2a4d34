// The host twins of kernels/shared/ptx_fp4.cuh, which says what each does.
#pragma once

#include "devices/emu/ptx_fp4_matrices.h"

static inline bool emu_has_fp4(void) {
    return emu_capability() / 10 == 12;
}

static inline void emu_require_fp4(const char *instruction) {
    if (!emu_has_fp4())
        emu_trap("%s needs sm_120 or sm_121, and this is sm_%d", instruction, emu_capability());
}

static inline void mma_fp4(float sums[4], const uint32_t a[4], uint32_t a_scales, const uint32_t b[2],
                           uint32_t b_scales) {
    emu_require_fp4("mma.sync with block scales");
    EmuMmaFp4 operands = {
        {sums[0], sums[1], sums[2], sums[3]}, {a[0], a[1], a[2], a[3]}, {b[0], b[1]}, a_scales, b_scales};
    emu_collective(emu_mma_fp4, &operands);
    memcpy(sums, operands.sums, sizeof operands.sums);
}

static inline uint32_t e2m1_codes(const float x[8]) {
    emu_require_fp4("cvt.e2m1x2");
    return emu_e2m1_codes(x);
}

static inline uint32_t e4m3_pair(float first, float second) {
    emu_require_fp4("cvt.e4m3x2");
    return emu_e4m3_code(first) | emu_e4m3_code(second) << 8;
}
