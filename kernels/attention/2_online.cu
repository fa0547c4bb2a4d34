// Attention, rung 2: the scores are never stored. A thread takes one query through the keys with the online softmax of
// softmax.h, and needs only one tile of scores at a time. Three kernels become one, with no scratch memory.
//
// It is still slow: every thread reads all of k and v for itself, and does one multiply-add with each number it reads.
#include "kernels/attention/heads.cuh"

// A thread's arrays have a fixed size, so a wider head is done in slices, each of which computes the scores anew.
enum { THREADS = 128, SLICE = 128 };

static __device__ Tensor slice_of(Tensor tensor, int64_t first) {
    tensor.data = address_of(tensor, 0, first);
    tensor.columns = smaller(tensor.columns - first, SLICE);
    return tensor;
}

static __global__ void attend_by_threads(KERNEL_ARGUMENT(Attention) all) {
    if (thread_number() >= all.op.heads * all.shape.queries)
        return;
    Head head = find_head(&all, thread_number() / all.shape.queries);
    int64_t query = thread_number() % all.shape.queries;
    Tensor v = slice_of(head.v, blockIdx.y * SLICE);

    float output[SLICE], scores[KEY_TILE];
    Softmax softmax = softmax_start(output, v.columns);
    KeyRange range = keys_to_visit(&all, query, 1);
    for (int64_t first = range.first; first < range.end; first += KEY_TILE) {
        int64_t keys[KEY_TILE], count = 0;
        for (int64_t key = first; key < smaller(first + KEY_TILE, range.end); key++)
            if (sees(&all.op, query, key)) {
                scores[count] = score_of(&all.op, &head, query, key, dot_product(head.q, query, head.k, key));
                keys[count++] = key;
            }
        softmax_step(&softmax, scores, keys, count, v);
    }
    softmax_finish(&softmax, slice_of(head.out, blockIdx.y * SLICE), query);
}

static void run(Gpu *gpu, const AttentionOp *op) {
    Attention all = with_shape(op);
    dim3 blocks = blocks_of(divide_up(op->heads * all.shape.queries, THREADS), divide_up(all.shape.head_size, SLICE));
    LAUNCH_KERNEL(gpu, attend_by_threads, blocks, THREADS, 0, all);
}

RUNG(ATTENTION, attention, 2, "online", PLAIN_CORES, whole_softmax_only, run)
