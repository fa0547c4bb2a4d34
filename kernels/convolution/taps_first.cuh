// What the convolutions on tensor cores do before and after their product.
//
// They fetch 16 bytes or more that are neighbours in memory. In x those are channels of one pixel, but in a stored
// weight they are taps of one channel. So a small kernel first copies the weights to scratch memory, tap by tap, and
// the sum runs in that order. This moves each weight once more, and the product then uses it once for every pixel.
#pragma once

#include "kernels/attention/fragments.cuh"
#include "kernels/shared/runs.cuh"

enum { MOST_OUTPUTS = 128 }; // for one block

// to[n][tap][channel] = weight[n][channel][tap]
static __global__ void put_taps_first(uint16_t *to, Tensor weight, int64_t channels) {
    int64_t n = thread_number() / channels, channel = thread_number() % channels, taps = weight.columns / channels;
    if (n >= weight.rows)
        return;
    for (int64_t tap = 0; tap < taps; tap++)
        to[(n * taps + tap) * channels + channel] = float_to_bf16(read_one(weight, n, channel * taps + tap));
}

// Calls `launch` for as many outputs at a time as fit in scratch, each as an op whose weight has its taps first.
static void with_taps_first(Gpu *gpu, const ConvolutionOp *op, void (*launch)(Gpu *, const ConvolutionOp *)) {
    int64_t outputs = op->out.columns, row_bytes = op->weight.columns * (int64_t)sizeof(uint16_t);
    int64_t room = clamped(gpu->scratch_left / row_bytes, 1, outputs);
    int64_t most = room < outputs && room > MOST_OUTPUTS ? room / MOST_OUTPUTS * MOST_OUTPUTS : room;
    uint16_t *scratch = (uint16_t *)take_scratch(gpu, most * row_bytes);
    for (int64_t first = 0; first < outputs; first += most) {
        int64_t count = smaller(most, outputs - first);
        LAUNCH_RUNS(gpu, put_taps_first, count, op->x.columns, 1, scratch, rows_of(op->weight, first, count),
                    op->x.columns);
        ConvolutionOp piece = *op;
        piece.weight = tensor_at(scratch, BF16, count, op->weight.columns);
        piece.out = columns_of(op->out, first, count);
        piece.bias = present(op->bias) ? columns_of(op->bias, first, count) : op->bias;
        launch(gpu, &piece);
    }
}

static inline const char *unfit_for_taps_first(const ConvolutionOp *op) {
    return op->out.dtype != BF16 || op->weight.dtype != BF16 ? "f32 operands" : unfit_for_chunks(op->x);
}

// Adds the bias to a warp's sums and stores them. row_of(strip, half) is a row of the output, or past its end.
template <int STRIPS, int BLOCKS, class Rows>
static __device__ __forceinline__ void store_sums(const float (&sums)[STRIPS][BLOCKS][4], const ConvolutionOp *op,
                                                  int64_t first_output, Rows row_of) {
    bool in_pairs = rows_are_aligned(op->out, 4);
    int64_t rows[2 * STRIPS];
#pragma unroll
    for (int row = 0; row < 2 * STRIPS; row++)
        rows[row] = row_of(row / 2, row % 2);
#pragma unroll
    for (int block = 0; block < BLOCKS; block++) {
        int64_t n = first_output + fragment_column(block, 0);
        bool has_first = n < op->out.columns, has_second = n + 1 < op->out.columns;
        float first_bias = present(op->bias) && has_first ? read_one(op->bias, 0, n) : 0;
        float second_bias = present(op->bias) && has_second ? read_one(op->bias, 0, n + 1) : 0;
#pragma unroll
        for (int row = 0; row < 2 * STRIPS; row++) {
            const float *two = &sums[row / 2][block][row % 2 * 2];
            uint32_t pair = bf16_pair(two[0] + first_bias, two[1] + second_bias);
            uint16_t *to = (uint16_t *)op->out.data + rows[row] * op->out.stride + n;
            if (rows[row] < op->out.rows && has_second && in_pairs) {
                *(uint32_t *)to = pair;
            } else if (rows[row] < op->out.rows && has_first) {
                to[0] = (uint16_t)pair;
                if (has_second)
                    to[1] = (uint16_t)(pair >> 16);
            }
        }
    }
}
