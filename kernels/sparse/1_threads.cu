// Sparse attention, rung 1: a thread takes one query along its route, exactly as the reference does. It is for f32 and
// for cards without bf16 tensor cores. Like rung 2 of dense attention it shares nothing between threads, and is slow.
#include "kernels/attention/heads.cuh"
#include "kernels/sparse/route.h"

// A thread's arrays have a fixed size, so a wider head is done in slices, each of which computes the scores anew.
enum { SLICE = 128 };

static __device__ Tensor slice_of(Tensor tensor) {
    tensor.data = address_of(tensor, 0, blockIdx.y * SLICE);
    tensor.columns = smaller(tensor.columns - blockIdx.y * SLICE, SLICE);
    return tensor;
}

static __global__ void attend_by_threads(KERNEL_ARGUMENT(Attention) all, KERNEL_ARGUMENT(SparseAttentionOp) op) {
    int64_t query = thread_number();
    if (query >= op.queries)
        return;
    Head head = find_head(&all, blockIdx.z);
    Route route = route_of(&op, blockIdx.z, blockIdx.x);
    head.v = slice_of(head.v);
    route.value_means = slice_of(route.value_means);

    float output[SLICE];
    Softmax softmax = softmax_start(output, head.v.columns);
    follow_route(&softmax, &route, &head, query, op.scale);
    if (!all.part.suspends) {
        softmax_finish(&softmax, slice_of(head.out), query);
        return;
    }
    float *state = state_of(head.state, query); // as attention/3_tiles.cu has it, which will resume it
    for (int64_t i = 0; i < head.v.columns; i++)
        state[blockIdx.y * SLICE + i] = output[i];
    state[head.q.columns + 2 * blockIdx.y] = softmax.maximum;
    state[head.q.columns + 2 * blockIdx.y + 1] = softmax.sum;
}

static const char *declines(const Gpu *gpu, const SparseAttentionOp *op) {
    bool fits = !present(op->state) || op->key_means.columns <= SLICE * STATE_EXTRA / 2;
    return fits ? NULL : "a part of the keys, with heads of over 512";
}

static void run(Gpu *gpu, const SparseAttentionOp *op) {
    AttentionOp exact = exact_form(op);
    dim3 blocks = blocks_of(divide_up(op->queries, QUERY_GROUP), divide_up(op->key_means.columns, SLICE), op->heads);
    LAUNCH_KERNEL(gpu, attend_by_threads, blocks, QUERY_GROUP, 0, with_shape(&exact), *op);
}

RUNG(SPARSE_ATTENTION, sparse_attention, 1, "threads", PLAIN_CORES, declines, run)
