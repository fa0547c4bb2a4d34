// The instructions that only Hopper (sm_90a: H100, H200) has. src/devices/emu/hopper.cuh does the same things on the
// host.
//
// Two of its units work by themselves once they are started. The Tensor Memory Accelerator (TMA) copies a box out of an
// array in global memory, which a tensor map describes, into shared memory. With wgmma, the tensor cores read their
// operands straight from there. So the threads are left with little but the waiting.
#pragma once

#include "kernels/shared/ptx.cuh"

#include "kernels/hopper/descriptor.h"

enum { WARP_GROUP = 4 * WARP };

// A barrier in shared memory for threads that do not wait together. A phase ends once enough threads have arrived and
// the bytes that they announced have been copied. Then the next phase begins.
typedef uint64_t Mbarrier;

#ifndef __CUDACC__
#include "devices/emu/hopper.cuh"
#else

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HOPPER(...) asm volatile(__VA_ARGS__)
#else
#define HOPPER(...) __trap()
#endif

static __device__ __forceinline__ uint32_t shared_address(const void *pointer) {
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

// ---- mbarriers

static __device__ __forceinline__ void mbarrier_init(Mbarrier *mbarrier, int arrivals) {
    HOPPER("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(mbarrier)), "r"(arrivals) : "memory");
}

static __device__ __forceinline__ void mbarrier_arrive(Mbarrier *mbarrier) {
    HOPPER("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(mbarrier)) : "memory");
}

static __device__ __forceinline__ void mbarrier_arrive_expect_tx(Mbarrier *mbarrier, int bytes) {
    HOPPER("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(mbarrier)), "r"(bytes)
           : "memory");
}

// Waits until phase `number` has ended. Only its lowest bit is kept, so it must be the current phase or the one before.
static __device__ __forceinline__ void mbarrier_wait(Mbarrier *mbarrier, unsigned number) {
    HOPPER("{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra again; }"
           :
           : "r"(shared_address(mbarrier)), "r"(number & 1)
           : "memory");
}

// Lets the two units see what this thread has stored in shared memory. A __syncthreads must follow.
static __device__ __forceinline__ void fence_proxy_async(void) {
    HOPPER("fence.proxy.async.shared::cta;" ::: "memory");
}

// ---- The TMA

// Starts to copy the box with this corner to a tile, with zeros for whatever lies outside the array.
static __device__ __forceinline__ void tma_load(void *tile, const CUtensorMap *map, int4 corner, Mbarrier *mbarrier) {
    HOPPER(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2,%3,%4,%5}], [%6];"
        :
        : "r"(shared_address(tile)), "l"(map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w),
          "r"(shared_address(mbarrier))
        : "memory");
}

// ---- Products by a group of four warps, each of which has a strip of the result
//
// They are started after wgmma_fence, and closed as a batch by wgmma_commit. Until the batch has been waited for,
// their registers and tiles belong to the tensor cores.

static __device__ __forceinline__ void wgmma_fence(void) {
    HOPPER("wgmma.fence.sync.aligned;" ::: "memory");
}

static __device__ __forceinline__ void wgmma_commit(void) {
    HOPPER("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING> static __device__ __forceinline__ void wgmma_wait(void) {
    HOPPER("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of these registers across a wait, which it thinks has nothing to do with them.
template <int BLOCKS> static __device__ __forceinline__ void pin(float (&sums)[BLOCKS][4]) {
#pragma unroll
    for (int i = 0; i < 4 * BLOCKS; i++)
        asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

template <int BLOCKS> static __device__ __forceinline__ void pin(int32_t (&sums)[BLOCKS][4]) {
#pragma unroll
    for (int i = 0; i < 4 * BLOCKS; i++)
        asm volatile("" : "+r"(sums[i / 4][i % 4])::"memory");
}

#define BLOCK(as, sums) as((sums)[0]), as((sums)[1]), as((sums)[2]), as((sums)[3])
#define FOUR_BLOCKS(as, sums) BLOCK(as, (sums)[0]), BLOCK(as, (sums)[1]), BLOCK(as, (sums)[2]), BLOCK(as, (sums)[3])
#define EIGHT_BLOCKS(as, sums) FOUR_BLOCKS(as, sums), FOUR_BLOCKS(as, (sums) + 4)
#define FIRST_32                                                                                                       \
    "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,"   \
    "%30,%31"
#define FIRST_64                                                                                                       \
    FIRST_32 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,"   \
             "%57,%58,%59,%60,%61,%62,%63"
#define WGMMA(columns) "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.bf16.bf16 "

// sums[m][n] = (or +=, if ADDS) the sum over 16 values of k of a[m][k] * tile[n][k]. `a` is as for mma().
template <bool ADDS>
static __device__ __forceinline__ void wgmma_by_rows(float (&sums)[8][4], const uint32_t a[4], uint64_t tile) {
    HOPPER(WGMMA(64) "{" FIRST_32 "}, {%32,%33,%34,%35}, %36, %37, 1, 1, 0;"
           : EIGHT_BLOCKS("+f", sums)
           : BLOCK("r", a), "l"(tile), "n"((int)ADDS));
}

// The same over 32 values of k, from i8 into i32.
template <bool ADDS>
static __device__ __forceinline__ void wgmma_by_rows(int32_t (&sums)[8][4], const uint32_t a[4], uint64_t tile) {
    HOPPER("wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8 {" FIRST_32 "}, {%32,%33,%34,%35}, %36, %37;"
           : EIGHT_BLOCKS("+r", sums)
           : BLOCK("r", a), "l"(tile), "n"((int)ADDS));
}

// In bf16, with the left operand in shared memory too: 64 rows of it, and 128 of the right one.
static __device__ __forceinline__ void wgmma_by_rows(float (&sums)[16][4], uint64_t left, uint64_t tile) {
    HOPPER(WGMMA(128) "{" FIRST_64 "}, %64, %65, 1, 1, 1, 0, 0;"
           : EIGHT_BLOCKS("+f", sums), EIGHT_BLOCKS("+f", sums + 8)
           : "l"(left), "l"(tile));
}

// sums[m][n] += the sum over 16 values of k of a[m][k] * tile[k][n]. `more` is one further block of the sums.
static __device__ __forceinline__ void wgmma_by_columns(float (&sums)[8][4], float (&more)[4], const uint32_t a[4],
                                                        uint64_t tile) {
    HOPPER(WGMMA(72) "{" FIRST_32 ",%32,%33,%34,%35}, {%36,%37,%38,%39}, %40, 1, 1, 1, 1;"
           : EIGHT_BLOCKS("+f", sums), BLOCK("+f", more)
           : BLOCK("r", a), "l"(tile));
}

static __device__ __forceinline__ void wgmma_by_columns(float (&sums)[16][4], float (&more)[4], const uint32_t a[4],
                                                        uint64_t tile) {
    HOPPER(WGMMA(136) "{" FIRST_64 ",%64,%65,%66,%67}, {%68,%69,%70,%71}, %72, 1, 1, 1, 1;"
           : EIGHT_BLOCKS("+f", sums), EIGHT_BLOCKS("+f", sums + 8), BLOCK("+f", more)
           : BLOCK("r", a), "l"(tile));
}

#endif

static __device__ __forceinline__ uint64_t tile_descriptor(const void *tile, int bytes_to_next_columns = 0) {
    return descriptor_of(shared_address(tile), bytes_to_next_columns);
}
