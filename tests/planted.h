// One small kernel, and the mistakes that can be planted in it.
#pragma once

#include "devices/emu/runtime.h"

enum { REVERSED = 128 }; // floats, and threads

typedef enum {
    NO_BUG,
    MISSING_BARRIER,
    BARRIER_NOT_FOR_ALL,
    SHUFFLE_NOT_FOR_ALL,
    UNWRITTEN_SHARED_MEMORY,
    STORE_PAST_THE_END,
    STORE_BEFORE_THE_START,
    STORE_PAST_SHARED_MEMORY,
    MISALIGNED_LOAD,
} Bug;

// Queues a kernel that reverses `x` into `out` by way of shared memory.
void queue_reversal(float *out, const float *x, Bug bug, cudaStream_t stream);

// Queues a kernel in which each thread adds its number in the launch to a list, whose length is in list[0].
void queue_roll_call(int *list, const unsigned blocks[3], const unsigned threads[3], size_t shared_bytes,
                     cudaStream_t stream);
