// Block-sparse attention in plain loops: the blocks' means, the choice among them, and the attention itself.
#include "kernels/shared/reference.h"

#include "kernels/sparse/choice.h"
#include "kernels/sparse/route.h"
#include "runtime/op_facts.h"

void reference_block_means(const BlockMeansOp *op) {
    for (int64_t row = 0; row < op->out.rows; row++) {
        Tensor run = run_of(op, row);
        for (int64_t column = 0; column < run.columns; column++) {
            float sum = 0;
            for (int64_t token = 0; token < run.rows; token++)
                sum += element(run, token, column);
            set_element(op->out, row, column, sum / (float)run.rows);
        }
    }
}

static int64_t blocks_ahead_of(const Choice *choice, int32_t block) {
    int64_t ahead = 0;
    for (int32_t other = 0; other < choice->middle.count; other++)
        ahead += merit_of(choice, other) > merit_of(choice, block) ||
                 (merit_of(choice, other) == merit_of(choice, block) && other < block);
    return ahead;
}

void reference_choose_blocks(const ChooseBlocksOp *op) {
    int64_t groups = op->out.rows / op->heads, blocks = op->key_means.rows / op->heads;
    bool kept[blocks];
    for (int64_t row = 0; row < op->out.rows; row++) {
        Choice choice = choice_at(op, row);
        for (int32_t block = 0; block < blocks; block++)
            choice.bias[block] = dot_product(op->query_means, row, op->key_means, row / groups * blocks + block);
        for (int32_t block = 0; block < blocks; block++)
            kept[block] = blocks_ahead_of(&choice, block) < choice.places;
        for (int64_t block = 0, place = 0; block < blocks; place += kept[block++])
            write_verdict(&choice, block, kept[block], place);
        write_fixed_part(op, &choice, 0, 1);
    }
}

void reference_sparse_attention(const SparseAttentionOp *op) {
    AttentionOp exact = exact_form(op);
    int64_t head_size = op->key_means.columns;
    float output[head_size];
    for (int64_t h = 0; h < op->heads; h++) {
        Head head = attention_head(&exact, h);
        for (int64_t query = 0; query < op->queries; query++) {
            Route route = route_of(op, h, query / QUERY_GROUP);
            Softmax softmax = softmax_start(output, head_size);
            follow_route(&softmax, &route, &head, query, op->scale);
            if (attention_part(&exact).suspends)
                softmax_suspend(softmax, address_of(head.state, query, 0), head_size);
            else
                softmax_finish(&softmax, head.out, query);
        }
    }
}
