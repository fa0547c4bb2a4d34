// All that differs between instruction sets. The tuned kernels are written once, over this file, and cpu.mk compiles
// them once for each flavour. TUNED(name) keeps the copies apart.
//
// A lane always holds a different output, never a share of one sum, so the width of a vector cannot change a result.
#pragma once

#include "kernels/shared/elementary.h"

#if defined(FLAVOUR_AVX512)
#include <immintrin.h>
#define FLAVOUR_NAME "avx512"
#define TUNED(name) avx512_##name
enum { LANES = 16, STRIP_ROWS = 8 };
#elif defined(FLAVOUR_AVX2)
#include <immintrin.h>
#define FLAVOUR_NAME "avx2"
#define TUNED(name) avx2_##name
enum { LANES = 8, STRIP_ROWS = 6 };
#elif defined(FLAVOUR_NEON)
#include <arm_neon.h>
#define FLAVOUR_NAME "neon"
#define TUNED(name) neon_##name
enum { LANES = 4, STRIP_ROWS = 8 }; // 16 sums: four units, each four cycles deep
#else
#define FLAVOUR_NAME "portable"
#define TUNED(name) portable_##name
enum { LANES = 4, STRIP_ROWS = 6 };
#endif

#define UNROLLED _Pragma("GCC unroll 16")
#define VECTORISED _Pragma("omp simd")

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t VectorBits __attribute__((vector_size(LANES * sizeof(float))));

FORMULA Vector load_vector(const void *from) {
    Vector vector;
    memcpy(&vector, from, sizeof vector);
    return vector;
}

FORMULA void store_vector(float *to, Vector vector) {
    memcpy(to, &vector, sizeof vector);
}

FORMULA void prefetch(const char *from, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += 64)
        __builtin_prefetch(from + i);
}

// Each flavour supplies the rest. A quad is four neighbouring lanes, within which shuffles are cheap.
//   fused(a, b, c)          a * b + c in each lane, rounded once, for one a
//   fused_lanes(a, b, c)    the same with an a for each lane
//   load_quads(from, step)  each quad from `step` bytes after the one before
//   zip_low(a, b)           a0 b0 a1 b1, in each quad
//   zip_high(a, b)          a2 b2 a3 b3, in each quad

#if defined(FLAVOUR_AVX512)

FORMULA Vector fused(float a, Vector b, Vector c) {
    return _mm512_fmadd_ps(_mm512_set1_ps(a), b, c);
}

#define fused_lanes _mm512_fmadd_ps

FORMULA Vector load_quads(const char *from, int64_t step) {
    __m256 low = _mm256_loadu2_m128((const float *)(from + step), (const float *)from);
    __m256 high = _mm256_loadu2_m128((const float *)(from + 3 * step), (const float *)(from + 2 * step));
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
}

#define zip_low _mm512_unpacklo_ps
#define zip_high _mm512_unpackhi_ps

#elif defined(FLAVOUR_AVX2)

FORMULA Vector fused(float a, Vector b, Vector c) {
    return _mm256_fmadd_ps(_mm256_set1_ps(a), b, c);
}

#define fused_lanes _mm256_fmadd_ps

FORMULA Vector load_quads(const char *from, int64_t step) {
    return _mm256_loadu2_m128((const float *)(from + step), (const float *)from);
}

#define zip_low _mm256_unpacklo_ps
#define zip_high _mm256_unpackhi_ps

#elif defined(FLAVOUR_NEON)

FORMULA Vector fused(float a, Vector b, Vector c) {
    return vfmaq_n_f32(c, b, a);
}

#define fused_lanes(a, b, c) vfmaq_f32(c, a, b)

FORMULA Vector load_quads(const char *from, int64_t step) {
    return load_vector(from);
}

#define zip_low vzip1q_f32
#define zip_high vzip2q_f32

#else

FORMULA Vector fused(float a, Vector b, Vector c) {
    return (Vector){fmaf(a, b[0], c[0]), fmaf(a, b[1], c[1]), fmaf(a, b[2], c[2]), fmaf(a, b[3], c[3])};
}

FORMULA Vector fused_lanes(Vector a, Vector b, Vector c) {
    return (Vector){fmaf(a[0], b[0], c[0]), fmaf(a[1], b[1], c[1]), fmaf(a[2], b[2], c[2]), fmaf(a[3], b[3], c[3])};
}

FORMULA Vector load_quads(const char *from, int64_t step) {
    return load_vector(from);
}

FORMULA Vector zip_low(Vector a, Vector b) {
    return (Vector){a[0], b[0], a[1], b[1]};
}

FORMULA Vector zip_high(Vector a, Vector b) {
    return (Vector){a[2], b[2], a[3], b[3]};
}

#endif
