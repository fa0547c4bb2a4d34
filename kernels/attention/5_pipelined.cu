// Attention, rung 5: the design of FlashAttention-2. It gives rung 4's bytes, with three changes that keep the tensor
// cores fed:
// - Loads overlap arithmetic. cp_async returns at once, and the two buffers take turns: the values arrive while the
//   keys are multiplied, and the next keys arrive while the values are.
// - A warp owns 32 queries, not 16, so each fragment of k or v that it reads from shared memory is used twice. The
//   queries stay in shared memory to leave registers for that.
// - Tiles are swizzled, not padded, so that they start on 128-byte lines and waste no space.
// The loop over the keys is in pipeline.cuh.
#include "kernels/attention/pipeline.cuh"

// Neighbouring blocks share a head, and so find its keys in the L2 cache. The grid spells out the key head because a
// division would move the head's addresses from the warp's own registers into every lane's.
template <int WARPS, int HEAD, class Bias>
static __global__ void __launch_bounds__(WARPS *WARP, 8 / WARPS)
    attend_pipelined(KERNEL_ARGUMENT(Attention) all, KERNEL_ARGUMENT(Bias) bias) {
    const int queries = WARPS * WARP_QUERIES;
    int64_t first_query = (int64_t)blockIdx.x * queries;
    Head head = find_heads(&all, blockIdx.z * gridDim.y + blockIdx.y, blockIdx.z);

    WarpSoftmax<STRIPS, HEAD> softmax;
    if constexpr (Bias::ONE_ROW) // the exact pass's kind. The others have no register to spare for resuming
        begin_rows(&softmax, &all, &head, first_query + warp_number() * WARP_QUERIES);
    else
        start_rows(&softmax);
    attend_to_keys<WARPS>(&softmax, &all, &head, first_query, keys_to_visit(&all, first_query, queries), bias);
    if constexpr (Bias::BY_QUERY)
        finish_rows(&softmax, head.out, first_query + warp_number() * WARP_QUERIES);
    else
        end_rows(&softmax, &all, &head, first_query + warp_number() * WARP_QUERIES);
}

template <int WARPS, int HEAD, class Bias> static void launch(Gpu *gpu, Attention all, Bias bias) {
    dim3 blocks = blocks_of(divide_up(all.shape.queries, WARPS * WARP_QUERIES), all.op.heads / all.op.key_heads,
                            all.op.key_heads);
    LAUNCH_KERNEL(gpu, (attend_pipelined<WARPS, HEAD, Bias>), blocks, WARPS * WARP, shared_bytes_for(WARPS, HEAD), all,
                  bias);
}

// At head size 128 an SM has registers for eight warps. Two blocks of four are best, as one computes while
// the other is at a barrier, but a card with 99 KB of shared memory has room for only one block.
template <class Bias> static void run_with(Gpu *gpu, Attention all, Bias bias) {
    if (all.shape.head_size == 32)
        launch<4, 32>(gpu, all, bias);
    else if (all.shape.head_size == 64)
        launch<4, 64>(gpu, all, bias);
    else if (gpu->shared_bytes > 2 * shared_bytes_for(4, 128))
        launch<4, 128>(gpu, all, bias);
    else
        launch<8, 128>(gpu, all, bias);
}

static void run(Gpu *gpu, const AttentionOp *op) {
    Attention all = with_shape(op);
    if (!present(op->mask))
        run_with(gpu, all, NoBias{});
    else if (op->mask.rows == 1)
        run_with(gpu, all, MaskBias<false>{all.op.mask});
    else
        run_with(gpu, all, MaskBias<true>{all.op.mask});
}

static const char *declines(const Gpu *gpu, const AttentionOp *op) {
    if (attention_part(op).resumes ? op->mask.rows != 1 : attention_part(op).suspends && op->mask.rows > 1)
        return "a part of the keys with this kind of mask";
    return op->heads > UINT16_MAX ? "more heads than a grid can hold" : unfit_for_tensor_cores(gpu, op);
}

RUNG(ATTENTION, attention, 5, "pipelined", TENSOR_CORES, declines, run)
