// From a warp's dot products to softmax weights in FP4, laid out as the left operand of the next mma_fp4.
//
// One product gives a lane two neighbouring columns of each block, and the next wants eight neighbouring keys from it.
// No weight need change lanes if the keys go into the first product in the order of key_in_column.
#pragma once

#include "kernels/quantized_tiles/warps.cuh"
#include "kernels/shared/ptx_fp4.cuh"

#define LOG2_E2M1_MAX 2.58496250f

// Lane l gets keys l % 4 * 8 and the next seven in its first four blocks, and those 32 further on in its last four.
static __device__ __forceinline__ unsigned key_in_column(unsigned column) {
    return column / 32 * 32 + column % 8 / 2 * 8 + column / 8 % 4 * 2 + column % 2;
}

static __device__ __forceinline__ unsigned first_own_key(void) {
    return threadIdx.x % 4 * 8;
}

typedef struct {
    uint32_t codes[STRIPS][4], scales[STRIPS];
} Fp4Strips;

// Rounds this lane's eight weights of one block, and returns the block's largest score. A neighbouring lane has the
// other eight. `products` are four blocks of a strip.
static __device__ __forceinline__ float weigh_block(uint32_t *codes, const float (*products)[4], int half,
                                                    float factor) {
    float own[8], largest = -INFINITY;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        own[i] = products[i / 2][2 * half + i % 2];
        largest = fmaxf(largest, own[i]);
    }
    largest = fmaxf(fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, 1)) * factor, NO_MAXIMUM);
#pragma unroll
    for (int i = 0; i < 8; i++)
        own[i] = power_of_two(fmaf(own[i], factor, LOG2_E2M1_MAX - largest));
    *codes = e2m1_codes(own);
    return largest;
}

// As fp4_softmax_step up to its sums, which are kept in the stretched weights' units. The output also counts in the
// values' steps, and `step_ratio` takes it from the last tile's to this one's.
template <int HEAD>
static __device__ __forceinline__ Fp4Strips weigh_tile(WarpSoftmax<STRIPS, HEAD> *softmax,
                                                       const TileScores<STRIPS> &products, float factor,
                                                       float step_ratio) {
    Fp4Strips weights;
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++) {
        uint32_t pairs[2];
#pragma unroll
        for (int half = 0; half < 2; half++) {
            float first = weigh_block(&weights.codes[strip][half], products[strip], half, factor);
            float second = weigh_block(&weights.codes[strip][2 + half], products[strip] + 4, half, factor);
            float maximum = fmaxf(softmax->maximum[strip][half], fmaxf(first, second));
            maximum = fmaxf(maximum, __shfl_xor_sync(ALL_LANES, maximum, 2));
            pairs[half] =
                e4m3_pair(E4M3_MAX * power_of_two(first - maximum), E4M3_MAX * power_of_two(second - maximum));

            float correction = fmaf(factor, 0, power_of_two(softmax->maximum[strip][half] - maximum));
            softmax->maximum[strip][half] = maximum;
            softmax->sum[strip][2 * half] = softmax->sum[strip][2 * half + 1] *= correction;
            correction *= step_ratio;
#pragma unroll
            for (int i = 0; i < HEAD / 4; i++)
                softmax->output[strip][i / 2][2 * half + i % 2] *= correction;
        }
        // A row's first two lanes have its scales 0 and 2, and the others 1 and 3. Odd lanes speak for the lower row.
        uint32_t pair = threadIdx.x % 2 ? pairs[1] : pairs[0];
        uint32_t own = ((pair & 0xff) | pair >> 8 << 16) << threadIdx.x % 4 / 2 * 8;
        weights.scales[strip] = own | __shfl_xor_sync(ALL_LANES, own, 2);
    }
    return weights;
}

// Back to plain units, and the values get their means back.
template <int HEAD>
static __device__ __forceinline__ void restore_units(WarpSoftmax<STRIPS, HEAD> *softmax, float value_step,
                                                     const float *value_means) {
    const float unit = 1 / (E2M1_MAX * E4M3_MAX);
#pragma unroll
    for (int i = 0; i < 4 * STRIPS; i++)
        softmax->sum[i / 4][i % 4] *= unit;
#pragma unroll
    for (int i = 0; i < HEAD / 4; i++) {
        float mean = value_means[fragment_column(i / 2, i % 2)];
#pragma unroll
        for (int row = 0; row < 2 * STRIPS; row++) {
            float *output = &softmax->output[row / 2][i / 2][row % 2 * 2 + i % 2];
            *output = fmaf(mean, softmax->sum[row / 2][row % 2 * 2], *output * (value_step * unit));
        }
    }
}
