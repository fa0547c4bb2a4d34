// Between vectors of floats and runs of either storage type. Left to itself, a compiler converts bf16 at half the
// speed.
#pragma once

#include "kernels/simd/vector.h"
#include "runtime/dtype.h"

typedef uint16_t Halves __attribute__((vector_size(LANES * sizeof(uint16_t))));

FORMULA Vector load_halves(const void *from) {
#if defined(FLAVOUR_AVX2)
    return (Vector)((VectorBits)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16);
#else
    Halves halves;
    memcpy(&halves, from, sizeof halves);
    return (Vector)(__builtin_convertvector(halves, VectorBits) << 16);
#endif
}

// float_to_bf16, in the lower half of each lane.
FORMULA VectorBits rounded_halves(Vector values) {
    VectorBits bits = (VectorBits)values, is_nan = (VectorBits)(values != values); // NOLINT(misc-redundant-expression)
    bits += 0x7fff + (bits >> 16 & 1);
#if defined(FLAVOUR_AVX2)
    return (VectorBits)_mm256_blendv_ps((Vector)bits, (Vector)((VectorBits){0} + 0x7fc00000), (Vector)is_nan) >> 16;
#else
    return ((bits & ~is_nan) | (0x7fc00000 & is_nan)) >> 16;
#endif
}

// Two vectors at once, since AVX2 packs them together.
FORMULA void store_halves(void *to, Vector low, Vector high) {
#if defined(FLAVOUR_AVX2)
    __m256i quads = _mm256_packus_epi32((__m256i)rounded_halves(low), (__m256i)rounded_halves(high));
    _mm256_storeu_si256(to, _mm256_permute4x64_epi64(quads, 0xd8));
#else
    Halves halves[2] = {__builtin_convertvector(rounded_halves(low), Halves),
                        __builtin_convertvector(rounded_halves(high), Halves)};
    memcpy(to, halves, sizeof halves);
#endif
}

// ---- Runs. These are inlined into loops over rows, which may be only a few elements long

enum { PAIR = 2 * LANES };

FORMULA void widen_run(Dtype dtype, float *to, const void *from, int64_t count) {
    const char *bytes = from;
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + LANES <= count; i += LANES)
        store_vector(to + i, dtype == BF16 ? load_halves(bytes + 2 * i) : load_vector(bytes + 4 * i));
    for (; i < count; i++)
        to[i] = load_element(from, dtype, i);
}

// `addend` may be NULL.
FORMULA void narrow_run(Dtype dtype, void *to, const float *from, const float *addend, int64_t count) {
    char *bytes = to;
    int64_t i = 0;
    for (; i + PAIR <= count; i += PAIR) {
        Vector pair[2] = {load_vector(from + i), load_vector(from + i + LANES)};
        if (addend) {
            pair[0] += load_vector(addend + i);
            pair[1] += load_vector(addend + i + LANES);
        }
        if (dtype == BF16) {
            store_halves(bytes + 2 * i, pair[0], pair[1]);
        } else {
            memcpy(bytes + 4 * i, &pair[0], sizeof(Vector));
            memcpy(bytes + 4 * (i + LANES), &pair[1], sizeof(Vector));
        }
    }
    for (; i < count; i++)
        store_element(to, dtype, i, addend ? from[i] + addend[i] : from[i]);
}
