// What the FP4 instructions do to a warp's registers. tools/cute_check.cpp holds this against CuTe.
#pragma once

#include "kernels/shared/minifloats.h"

// One lane's operands.
typedef struct {
    float sums[4];
    uint32_t a[4], b[2], a_scales, b_scales;
} EmuMmaFp4;

// PTX wants a scale's top bit clear, and 0x7f is its NaN.
static inline void emu_widen_fp4(float *values, int pitch, const uint8_t codes[32], uint32_t scales) {
    for (int block = 0; block < 4; block++) {
        uint32_t code = scales >> 8 * block & 0xff;
        float scale = code < 0x7f ? value_in(E4M3, code) : NAN;
        for (int k = block * 16; k < block * 16 + 16; k++)
            values[k * pitch] = e2m1_value(codes[k / 2] >> k % 2 * 4) * scale;
    }
}

// With selectors of 0, the first two lanes of each four give a's scales, and the first gives b's.
static inline void emu_mma_fp4(void *const lanes[32]) {
    uint8_t a_rows[16][32], b_rows[8][32];
    for (int lane = 0; lane < 32; lane++) {
        const EmuMmaFp4 *own = (const EmuMmaFp4 *)lanes[lane];
        for (int block = 0; block < 4; block++)
            memcpy(&a_rows[block % 2 * 8 + lane / 4][block / 2 * 16 + lane % 4 * 4], &own->a[block], 4);
        for (int block = 0; block < 2; block++)
            memcpy(&b_rows[lane / 4][block * 16 + lane % 4 * 4], &own->b[block], 4);
    }
    float a[16 * 64], b[64 * 8], products[16][8] = {{0}};
    for (int m = 0; m < 16; m++)
        emu_widen_fp4(a + m * 64, 1, a_rows[m], ((EmuMmaFp4 *)lanes[m % 8 * 4 + m / 8])->a_scales);
    for (int n = 0; n < 8; n++)
        emu_widen_fp4(b + n, 8, b_rows[n], ((EmuMmaFp4 *)lanes[n * 4])->b_scales);
    for (int m = 0; m < 16; m++)
        for (int k = 0; k < 64; k++)
            for (int n = 0; n < 8; n++)
                products[m][n] += a[m * 64 + k] * b[k * 8 + n];
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 4; i++)
            ((EmuMmaFp4 *)lanes[lane])->sums[i] += products[i / 2 * 8 + lane / 4][lane % 4 * 2 + i % 2];
}

static inline uint32_t emu_e2m1_codes(const float x[8]) {
    uint32_t codes = 0;
    for (int i = 0; i < 8; i++)
        codes |= e2m1_code(x[i] != x[i] ? E2M1_MAX : x[i]) << 4 * i;
    return codes;
}

static inline uint32_t emu_e4m3_code(float x) {
    return x != x ? 0x7f : bits_of(x) >> 31 << 7 | code_in(E4M3, fabsf(x));
}
