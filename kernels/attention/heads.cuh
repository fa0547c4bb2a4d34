// How a kernel finds its head of an attention op, and which keys its queries need.
#pragma once

#include "kernels/shared/runs.cuh"

#include "kernels/attention/softmax.h"

// Kernels see only the op's own queries: its operands start at the first of them, and `shape` counts them.
typedef struct {
    AttentionOp op;
    AttentionShape shape;
    AttentionPart part;
    int64_t all_queries;
} Attention;

static Attention __attribute__((unused)) with_shape(const AttentionOp *op) {
    Attention all = {*op, attention_shape(op), attention_part(op), attention_shape(op).queries};
    int64_t first = all.part.queries.first;
    all.shape.queries = all.part.queries.count;
    all.op.q.data = address_of(op->q, first, 0);
    all.op.out.data = address_of(op->out, first, 0);
    if (op->mask.rows > 1)
        all.op.mask = rows_of(op->mask, first, all.shape.queries);
    return all;
}

static __attribute__((unused)) const char *whole_softmax_only(const Gpu *gpu, const AttentionOp *op) {
    return present(op->state) ? "a part of the keys" : NULL;
}

// Heads that are stacked lie `pitch` rows apart.
static __device__ __forceinline__ Tensor one_head(const Attention *all, Tensor operand, int64_t head, int64_t tokens,
                                                  int64_t pitch) {
    int64_t size = all->shape.head_size;
    operand.data = all->op.heads_first ? address_of(operand, head * pitch, 0) : address_of(operand, 0, head * size);
    operand.rows = tokens;
    operand.columns = size;
    return operand;
}

// As attention_head, whose helpers run only on the host.
static __device__ __forceinline__ Head find_heads(const Attention *all, int64_t head, int64_t key_head) {
    const AttentionOp *op = &all->op;
    int64_t queries = all->shape.queries, keys = all->shape.keys;
    Tensor mask = op->mask, state = op->state;
    mask.stride = mask.rows > 1 ? mask.stride : 0;
    state.data = address_of(state, head * queries, 0);
    state.rows = queries;
    return {one_head(all, op->out, head, queries, all->all_queries),
            one_head(all, op->q, head, queries, all->all_queries),
            one_head(all, op->k, key_head, keys, keys),
            one_head(all, op->v, key_head, keys, keys),
            mask,
            state};
}

// A query's row of the state: its output so far, then its maximum and its sum.
static __device__ __forceinline__ float *state_of(Tensor state, int64_t query) {
    return (float *)state.data + query * state.stride;
}

static __device__ __forceinline__ Head find_head(const Attention *all, int64_t head) {
    return find_heads(all, head, head / (all->op.heads / all->op.key_heads));
}

typedef struct {
    int64_t first, end; // `first` is a multiple of KEY_TILE
} KeyRange;

// Leaves out the tiles that none of `count` queries sees.
static __device__ __forceinline__ KeyRange keys_to_visit(const Attention *all, int64_t first_query, int64_t count) {
    if (!all->op.causal_window)
        return {all->part.keys.first, all->part.keys.first + all->part.keys.count};
    int64_t first = larger(first_query - all->op.causal_window + 1, 0);
    return {first / KEY_TILE * KEY_TILE, smaller(first_query + count, all->shape.keys)};
}

// The score that the definition gives to a dot product.
static __device__ __forceinline__ float score_of(const AttentionOp *op, const Head *head, int64_t query, int64_t key,
                                                 float product) {
    return present(head->mask) ? product * op->scale + read_one(head->mask, query, key) : product * op->scale;
}
