// What can be known about the ops of ops_sparse.h without running them.
#pragma once

#include "runtime/op_facts.h"

// The exact op that a sparse one stands in for.
AttentionOp exact_form(const SparseAttentionOp *op);

// Over all heads, the scores that are computed one by one. The pooled terms are not among them.
int64_t pairs_kept(const SparseAttentionOp *op);

bool block_means_fit(const BlockMeansOp *op);
bool choose_blocks_fits(const ChooseBlocksOp *op);
bool sparse_attention_fits(const SparseAttentionOp *op);

int64_t choose_blocks_flops(const ChooseBlocksOp *op);
int64_t sparse_attention_flops(const SparseAttentionOp *op);
int64_t sparse_attention_bytes(const SparseAttentionOp *op);
