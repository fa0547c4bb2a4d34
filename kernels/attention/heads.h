// One head of an attention op, whichever way its operands are laid out.
#pragma once

#include "runtime/ops.h"

// It has only the op's own queries, but all the keys.
typedef struct {
    Tensor out, q, k, v; // each [tokens, head size]
    Tensor mask;         // [queries, keys], or absent
    Tensor state;        // [queries, head size + STATE_EXTRA], or absent
} Head;

static inline Tensor head_of(const AttentionOp *op, Tensor operand, int64_t head, int64_t heads) {
    int64_t tokens = operand.rows / heads, size = operand.columns / heads;
    return op->heads_first ? rows_of(operand, head * tokens, tokens) : columns_of(operand, head * size, size);
}

static inline Tensor own_rows(Tensor tensor, Interval queries) {
    return present(tensor) ? rows_of(tensor, queries.first, queries.count) : tensor;
}

static inline Head attention_head(const AttentionOp *op, int64_t head) {
    int64_t key_head = head / (op->heads / op->key_heads);
    Interval queries = attention_part(op).queries;
    return (Head){.out = own_rows(head_of(op, op->out, head, op->heads), queries),
                  .q = own_rows(head_of(op, op->q, head, op->heads), queries),
                  .k = head_of(op, op->k, key_head, op->key_heads),
                  .v = head_of(op, op->v, key_head, op->key_heads),
                  .mask = own_rows(repeated(op->mask, attention_shape(op).queries), queries),
                  .state = own_rows(op->state, (Interval){head * queries.count, queries.count})};
}

static inline bool sees(const AttentionOp *op, int64_t query, int64_t key) {
    return !op->causal_window || (key <= query && key > query - op->causal_window);
}
