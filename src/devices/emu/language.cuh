// CUDA's additions to C++, as far as our kernels use them, for a host compiler.
#pragma once

extern "C" {
#include "devices/emu/threads.h"
}

// Plain x86-64 has no fused multiply-add, so each fmaf would be a call. A kernel gets a second copy for CPUs with one.
#if defined(__x86_64__) && defined(__OPTIMIZE__) && !defined(__clang__)
#define __global__ __attribute__((target_clones("fma", "default"), flatten))
#else
#define __global__
#endif
#define __device__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 : uint3 {
    dim3(unsigned across = 1, unsigned down = 1, unsigned deep = 1) : uint3{across, down, deep} {
    }
};

// The build traps an access through a pointer that lacks its type's alignment, as the card does.
struct __align__(8) uint2 {
    unsigned x, y;
};
struct __align__(16) uint4 {
    unsigned x, y, z, w;
};
struct __align__(16) int4 {
    int x, y, z, w;
};
struct __align__(8) float2 {
    float x, y;
};
struct __align__(16) float4 {
    float x, y, z, w;
};

#define make_uint2(...) (uint2{__VA_ARGS__})
#define make_uint4(...) (uint4{__VA_ARGS__})
#define make_float2(...) (float2{__VA_ARGS__})
#define make_float4(...) (float4{__VA_ARGS__})
#define __float_as_uint bits_of
#define __uint_as_float float_of
#define __popc __builtin_popcount
#define __ldg(pointer) (*(pointer))
#define __trap() emu_trap("it called __trap")
#define __syncthreads emu_barrier

template <typename Number> static inline Number min(Number a, Number b) {
    return a < b ? a : b;
}

template <typename Number> static inline Number max(Number a, Number b) {
    return a > b ? a : b;
}

static inline unsigned __umulhi(unsigned a, unsigned b) {
    return (unsigned)((uint64_t)a * b >> 32);
}

// ---- Warps. Every lane must take part.

static inline void emu_whole_warp(unsigned mask, EmuInstruction *instruction, void *operands) {
    if (mask != 0xffffffffU)
        emu_trap("only whole warps are emulated, and the mask is %#x", mask);
    emu_collective(instruction, operands);
}

static inline void __syncwarp(unsigned mask = 0xffffffffU) {
    emu_whole_warp(mask, NULL, NULL);
}

template <typename Value> struct EmuShuffle {
    Value offered, taken;
    int source;

    static void exchange(void *const lanes[EMU_LANES]) {
        for (int lane = 0; lane < EMU_LANES; lane++) {
            EmuShuffle *own = (EmuShuffle *)lanes[lane];
            own->taken = ((EmuShuffle *)lanes[own->source])->offered;
        }
    }
};

template <typename Value>
static inline Value __shfl_sync(unsigned mask, Value value, int source, int width = EMU_LANES) {
    EmuShuffle<Value> shuffle = {value, value, (emu_lane() & -width) | (source & (width - 1))};
    emu_whole_warp(mask, shuffle.exchange, &shuffle);
    return shuffle.taken;
}

template <typename Value> static inline Value __shfl_xor_sync(unsigned mask, Value value, int bits) {
    return __shfl_sync(mask, value, emu_lane() ^ bits);
}

static inline void emu_vote(void *const lanes[EMU_LANES]) {
    unsigned votes = 0;
    for (int lane = 0; lane < EMU_LANES; lane++)
        votes |= *(unsigned *)lanes[lane] << lane;
    for (int lane = 0; lane < EMU_LANES; lane++)
        *(unsigned *)lanes[lane] = votes;
}

static inline unsigned __ballot_sync(unsigned mask, bool predicate) {
    unsigned votes = predicate;
    emu_whole_warp(mask, emu_vote, &votes);
    return votes;
}

#define __any_sync(mask, predicate) (__ballot_sync(mask, predicate) != 0)
#define __all_sync(mask, predicate) (__ballot_sync(mask, !(predicate)) == 0)

// ---- kernel<<<blocks, threads, shared_bytes, stream>>>(arguments...)

template <typename... Parameters, typename... Arguments>
static void emu_launch(const char *name, void (*kernel)(Parameters...), dim3 blocks, dim3 threads, size_t shared_bytes,
                       cudaStream_t stream, Arguments... arguments) {
    auto call = [=] { kernel(arguments...); };
    auto body = [](const void *closure) { (*(const decltype(call) *)closure)(); };
    emu_queue_kernel({name, (const void *)kernel, blocks, threads, shared_bytes, body}, &call, sizeof call, stream);
}
