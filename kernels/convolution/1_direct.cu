// Convolution, rung 1: a thread for each output element, which runs the definition's two loops.
//
// Every multiply-add waits for two loads, and works out anew where its pixel is.
#include "kernels/shared/gpu.cuh"

#include "kernels/convolution/padding.h"

enum { THREADS = 256 };

static __global__ void convolve_directly(KERNEL_ARGUMENT(ConvolutionOp) op) {
    int64_t m = thread_number() / op.out.columns, n = thread_number() % op.out.columns, taps = grid_volume(op.kernel);
    if (m >= op.out.rows)
        return;
    Grid pixel = pixel_at(op.out.grid, m);
    float sum = 0;
    for (int64_t channel = 0; channel < op.x.columns; channel++)
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t source = source_row(&op, moved(pixel, tap_offset(&op, tap)));
            float x = source == ZERO_PIXEL ? 0 : element(op.x, source, channel);
            sum = fmaf(x, element(op.weight, n, channel * taps + tap), sum);
        }
    set_element(op.out, m, n, present(op.bias) ? sum + element(op.bias, 0, n) : sum);
}

static void run(Gpu *gpu, const ConvolutionOp *op) {
    LAUNCH_KERNEL(gpu, convolve_directly, blocks_of(divide_up(op->out.rows * op->out.columns, THREADS)), THREADS, 0,
                  *op);
}

RUNG(CONVOLUTION, convolution, 1, "direct", PLAIN_CORES, takes_any, run)
