#include "kernels/shared/gpu.cuh"

extern "C" {
#include "planted.h"
}

static __global__ void reverse(float *out, const float *x, Bug bug) {
    float *tile = (float *)shared_memory();
    int i = threadIdx.x;
    if (bug != UNWRITTEN_SHARED_MEMORY || i != 5)
        tile[i + (bug == STORE_PAST_SHARED_MEMORY)] = bug == MISALIGNED_LOAD ? ((const float2 *)(x + 1))->x : x[i];
    if (bug == SHUFFLE_NOT_FOR_ALL && i % WARP != 0)
        __shfl_xor_sync(ALL_LANES, i, 1);
    if (bug != MISSING_BARRIER && (bug != BARRIER_NOT_FOR_ALL || i < REVERSED / 2))
        __syncthreads();
    out[i + (bug == STORE_PAST_THE_END) - (bug == STORE_BEFORE_THE_START)] = tile[REVERSED - 1 - i];
}

void queue_reversal(float *out, const float *x, Bug bug, cudaStream_t stream) {
    emu_launch("reverse", reverse, 1, REVERSED, REVERSED * sizeof(float), stream, out, x, bug);
}

static __global__ void roll_call(int *list) {
    list[++list[0]] = (int)thread_number();
}

void queue_roll_call(int *list, const unsigned blocks[3], const unsigned threads[3], size_t shared_bytes,
                     cudaStream_t stream) {
    emu_launch("roll_call", roll_call, dim3(blocks[0], blocks[1], blocks[2]), dim3(threads[0], threads[1], threads[2]),
               shared_bytes, stream, list);
}
