// Attention, one query at a time. Tiles start at multiples of KEY_TILE, whichever keys the query sees.
#include "kernels/shared/reference.h"

#include "kernels/attention/softmax.h"

static void attend_to_tile(const AttentionOp *op, const Head *head, int64_t query, int64_t first, Softmax *softmax) {
    float scores[KEY_TILE];
    int64_t keys[KEY_TILE], count = 0;
    for (int64_t key = first; key < smaller(first + KEY_TILE, head->k.rows); key++) {
        if (!sees(op, query, key))
            continue;
        float score = dot_product(head->q, query, head->k, key) * op->scale;
        scores[count] = present(head->mask) ? score + element(head->mask, query, key) : score;
        keys[count++] = key;
    }
    softmax_step(softmax, scores, keys, count, head->v);
}

static void resume(Softmax *softmax, const float *state, int64_t head_size) {
    memcpy(softmax->output, state, (size_t)head_size * sizeof *state);
    softmax->maximum = state[head_size];
    softmax->sum = state[head_size + 1];
}

void reference_attention(const AttentionOp *op) {
    int64_t head_size = attention_shape(op).head_size;
    AttentionPart part = attention_part(op);
    float output[head_size];
    for (int64_t h = 0; h < op->heads; h++) {
        Head head = attention_head(op, h);
        for (int64_t query = 0; query < part.queries.count; query++) {
            Softmax softmax = softmax_start(output, head_size);
            if (part.resumes)
                resume(&softmax, address_of(head.state, query, 0), head_size);
            for (int64_t first = part.keys.first; first < part.keys.first + part.keys.count; first += KEY_TILE)
                attend_to_tile(op, &head, query, first, &softmax);
            if (part.suspends)
                softmax_suspend(softmax, address_of(head.state, query, 0), head_size);
            else
                softmax_finish(&softmax, head.out, query);
        }
    }
}
