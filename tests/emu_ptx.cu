// The host twins of kernels/shared/ptx.cuh must catch what a card would let through on a good day. Each test plants one
// mistake in a kernel that reverses 64 chunks by way of shared memory.
#include "kernels/shared/ptx.cuh"

extern "C" {
#include "gpu.h"
}

enum { THREADS = 2 * WARP };

enum Mistake {
    NO_MISTAKE,
    NO_WAIT,
    NO_COMMIT,
    WAITS_FOR_TOO_FEW,
    NO_BARRIER,
    REFILLS_TOO_SOON,
    MISALIGNED_SOURCE,
    MISALIGNED_BLOCK,
    BLOCK_IN_GLOBAL_MEMORY,
    PAST_SHARED_MEMORY,
};

// The last thread's chunk does not exist, and must come out as zeros.
static __global__ void reverse(uint4 *out, const uint4 *in, Mistake mistake) {
    uint4 *tile = (uint4 *)shared_memory();
    const char *from = (const char *)&in[threadIdx.x] + (mistake == MISALIGNED_SOURCE ? 8 : 0);
    cp_async(&tile[threadIdx.x + (mistake == PAST_SHARED_MEMORY)], from, threadIdx.x < THREADS - 1);
    if (mistake != NO_COMMIT)
        cp_async_commit();
    if (mistake == WAITS_FOR_TOO_FEW)
        cp_async_wait<1>();
    else if (mistake != NO_WAIT)
        cp_async_wait<0>();
    if (mistake != NO_BARRIER)
        __syncthreads();

    uint32_t blocks[4];
    if (mistake == MISALIGNED_BLOCK || mistake == BLOCK_IN_GLOBAL_MEMORY)
        ldmatrix(blocks, mistake == MISALIGNED_BLOCK ? (const char *)tile + 2 : from);
    out[threadIdx.x] = tile[THREADS - 1 - threadIdx.x];
    if (mistake == REFILLS_TOO_SOON)
        cp_async(&tile[threadIdx.x], from, true);
}

static bool comes_out_reversed(Mistake mistake, int capability, Error *error) {
    uint4 in[THREADS], out[THREADS] = {};
    for (unsigned i = 0; i < THREADS; i++)
        in[i] = make_uint4(i + 1, i + 2, i + 3, i + 4);
    Rig rig = emu_rig({capability});
    Gpu *gpu = as_gpu(rig.device);
    uint4 *memory = (uint4 *)rig.memory;
    rig.device->upload(rig.device, memory, in, sizeof in, error);
    gpu->error = error;
    LAUNCH_KERNEL(gpu, reverse, 1, THREADS, sizeof in, memory + THREADS, memory, mistake);
    rig.device->download(rig.device, out, memory + THREADS, sizeof out, error);
    close_rig(rig);

    in[THREADS - 1] = make_uint4(0, 0, 0, 0);
    bool reversed = true;
    for (int i = 0; i < THREADS; i++)
        reversed = reversed && memcmp(&out[i], &in[THREADS - 1 - i], sizeof(uint4)) == 0;
    return reversed;
}

static void assert_trapped(Mistake mistake, int capability, const char *words) {
    Error error = {};
    comes_out_reversed(mistake, capability, &error);
    ck_assert_msg(failed(&error) && strstr(error.message, words), "expected \"%s\", got \"%s\"", words, error.message);
}

TEST(a_copy_is_right_only_with_its_commit_wait_and_barriers, .runs = REFILLS_TOO_SOON + 1) {
    Error error = {};
    bool reversed = comes_out_reversed((Mistake)_i, 80, &error);
    ASSERT_OK(&error);
    ck_assert_int_eq(reversed, _i == NO_MISTAKE);
}

TEST(a_bad_address_traps) {
    assert_trapped(MISALIGNED_SOURCE, 80, "a misaligned address for cp.async");
    assert_trapped(MISALIGNED_BLOCK, 80, "a misaligned address for ldmatrix");
    assert_trapped(BLOCK_IN_GLOBAL_MEMORY, 80, "ldmatrix is out of bounds of shared memory");
    assert_trapped(PAST_SHARED_MEMORY, 80, "cp.async is out of bounds of shared memory");
}

TEST(a_t4_lacks_the_instructions) {
    assert_trapped(NO_MISTAKE, 75, "cp.async needs sm_80");
}
