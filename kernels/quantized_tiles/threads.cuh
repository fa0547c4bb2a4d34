// The first rung of INT8 and of FP4 attention: a thread for each query, which runs the definition itself. It gives the
// reference's bytes on any card. The pipeline has no use for it, since exact attention is far faster.
#pragma once

#include "kernels/shared/gpu.cuh"

#include "kernels/quantized_tiles/tiles.h"

enum { QUERY_THREADS = 64 };

static dim3 __attribute__((unused)) blocks_for_queries(const QuantizedAttentionOp *op) {
    return blocks_of(divide_up(op->heads.count * op->query_count, QUERY_THREADS));
}

static __attribute__((unused)) const char *too_much_for_threads(const Gpu *gpu, const QuantizedAttentionOp *op) {
    if (present(op->state))
        return "a part of the keys";
    return op->heads.count * op->query_count * op->key_count > 1 << 26 ? "too many scores for a thread a query" : NULL;
}
