// Chapter 13: each group of queries sees only the blocks of keys that promise the most, and the mean of every other.
#include "chapters/chapters.h"

// The tokens that may be sparse: the video's, without its first and last latent frames. Guides come after them all.
static Interval middle_of(const AttentionOp *op, const VideoAttention *call) {
    int64_t end = smaller(call->video_tokens - call->frame_tokens, attention_part(op).keys.count);
    return (Interval){call->frame_tokens, larger(end - call->frame_tokens, 0)};
}

static SparseOffer judge_offer(const AttentionOp *op, const VideoAttention *call) {
    if (call->sparsity->dense[call->layer])
        return SPARSE_DENSE_LAYER;
    if (runs_within(middle_of(op, call), QUERY_GROUP).count == 0)
        return SPARSE_TOO_SHORT;
    return present(op->mask) ? SPARSE_MASKED : SPARSE_TAKEN;
}

static Tensor means_of(Stream *stream, const AttentionOp *op, Tensor x, Interval middle, int64_t length) {
    int64_t rows = op->heads * runs_within(middle, length).count;
    Tensor means = new_tensor(stream, x.dtype, rows, attention_shape(op).head_size);
    LAUNCH(stream, BLOCK_MEANS, block_means, {means, x, op->heads, op->heads_first, middle, length});
    return means;
}

static void attend_sparsely(Stream *stream, const AttentionOp *op, Interval middle, double keep) {
    Scope scope = begin_scope(stream);
    Tensor query_means = means_of(stream, op, op->q, middle, QUERY_GROUP); // [heads * groups, head size]
    Tensor key_means = means_of(stream, op, op->k, middle, KEY_BLOCK);     // [heads * blocks, head size]
    Tensor value_means = means_of(stream, op, op->v, middle, KEY_BLOCK);

    AttentionPart part = attention_part(op);
    int64_t blocks = divide_up(part.keys.count, KEY_BLOCK), in_middle = key_means.rows / op->heads;
    int64_t skipped = in_middle - larger(llround(keep * (double)in_middle), 1);
    Tensor lists = new_tensor(stream, I32, query_means.rows, blocks - skipped);
    Tensor bias = new_tensor(stream, F32, query_means.rows, round_up(in_middle, KEY_BLOCK));
    LAUNCH(stream, CHOOSE_BLOCKS, choose_blocks, {lists, query_means, key_means, bias, op->heads, middle, blocks});

    LAUNCH(stream, SPARSE_ATTENTION, sparse_attention,
           {op->out, op->q, op->k, op->v, key_means, value_means, op->state, lists, bias, op->heads, op->heads_first,
            op->scale, part.queries.count, part.keys.count, middle});
    end_scope(stream, scope);
}

static bool take_or_decline(Stream *stream, const AttentionOp *op, const VideoAttention *call) {
    SparseOffer verdict = judge_offer(op, call);
    if (verdict == SPARSE_TAKEN)
        attend_sparsely(stream, op, middle_of(op, call), call->sparsity->keep); // its launch is what is counted
    else
        stream->counters->sparse_offers[verdict]++;
    return verdict == SPARSE_TAKEN;
}

void sparse_attention(Recipe *recipe) {
    offer_kernel(&recipe->seams.kernels, take_or_decline);
    recipe->skips_blocks = true;
}
