// exp, log, sin and cos. A maths library's last bit varies with its version and the CPU, so the kernels use these. They
// are built from operations that IEEE 754 defines exactly, and they choose with ?: alone, so a loop over them
// vectorises and gives the same bytes at any width. The polynomials are Taylor series, cut where f32 stops noticing.
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

// Arithmetic on single values that every version of a kernel shares. A call left in a loop would keep it scalar.
#define FORMULA static inline __attribute__((always_inline))

// Adding this to a float below 2^22 rounds it to a whole number, which lands in the low bits of the sum.
#define ROUNDER 0x1.8p23f

// Constants as a float plus what that float misses.
#define LN2_HIGH 0x1.62e43p-1f
#define LN2_LOW (-0x1.05c61p-29f)
#define HALF_PI_HIGH 0x1.921fb6p0f
#define HALF_PI_MIDDLE (-0x1.777a5cp-25f)
#define HALF_PI_LOW (-0x1.ee59dap-50f)

FORMULA uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

FORMULA float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// e^x = 2^n e^r, with |r| <= ln(2) / 2. Exactly 1 at 0 and exactly 0 below -87, which softmax relies on.
FORMULA float exponential(float x) {
    float shifted_n = fmaf(x, 1.44269504f, ROUNDER), n = shifted_n - ROUNDER;
    float r = fmaf(n, -LN2_LOW, fmaf(n, -LN2_HIGH, x));
    float series = fmaf(r, 1.0f / 5040, 1.0f / 720);
    series = fmaf(r, series, 1.0f / 120);
    series = fmaf(r, series, 1.0f / 24);
    series = fmaf(r, series, 1.0f / 6);
    series = fmaf(r, series, 1.0f / 2);
    series = fmaf(r, series, 1);
    series = fmaf(r, series, 1);
    float result = float_of(bits_of(series) + (bits_of(shifted_n) << 23));
    result = x <= 88.72283f ? result : x + INFINITY; // a NaN stays one
    return x < -87 ? 0 : result;
}

// ln(x) = n ln(2) + 2 atanh((m - 1) / (m + 1)), with x = 2^n m and m between sqrt(1/2) and sqrt(2).
FORMULA float logarithm(float x) {
    uint32_t bits = bits_of(x < 0x1p-126f ? x * 0x1p23f : x);
    int32_t exponent = (int32_t)(bits - bits_of(0.70710678f)) >> 23;
    float m = float_of(bits - ((uint32_t)exponent << 23));
    float n = (float)exponent - (x < 0x1p-126f ? 23.0f : 0.0f);
    float s = (m - 1) / (m + 1), square = s * s;
    float series = fmaf(square, 2.0f / 9, 2.0f / 7);
    series = fmaf(square, series, 2.0f / 5);
    series = fmaf(square, series, 2.0f / 3);
    float result = fmaf(n, LN2_HIGH, fmaf(s, 2, fmaf(s * square, series, n * LN2_LOW)));
    result = x < INFINITY ? result : x;
    result = x == 0 ? -INFINITY : result;
    return x < 0 ? NAN : result;
}

// sin(x + quarter_turns * pi / 2), from x = n pi / 2 + r with |r| <= pi / 4. Accurate for |x| up to a million.
FORMULA float turned_sine(float x, uint32_t quarter_turns) {
    float shifted_n = fmaf(x, 0.63661977f, ROUNDER), n = shifted_n - ROUNDER;
    float r = fmaf(n, -HALF_PI_LOW, fmaf(n, -HALF_PI_MIDDLE, fmaf(n, -HALF_PI_HIGH, x)));
    float square = r * r;

    float odd = fmaf(square, 1.0f / 362880, -1.0f / 5040);
    odd = fmaf(square, odd, 1.0f / 120);
    odd = fmaf(square, odd, -1.0f / 6);
    odd = fmaf(square * r, odd, r);

    float even = fmaf(square, -1.0f / 3628800, 1.0f / 40320);
    even = fmaf(square, even, -1.0f / 720);
    even = fmaf(square, even, 1.0f / 24);
    even = fmaf(square, even, -1.0f / 2);
    even = fmaf(square, even, 1);

    uint32_t quadrant = bits_of(shifted_n) + quarter_turns;
    return float_of(bits_of(quadrant & 1 ? even : odd) ^ (quadrant & 2) << 30);
}

FORMULA float sine(float x) {
    return turned_sine(x, 0);
}

FORMULA float cosine(float x) {
    return turned_sine(x, 1);
}
