// The ops of block-sparse attention. What ops.h says of every op holds for these too.
//
// Keys come in blocks of KEY_BLOCK tokens and queries in groups of QUERY_GROUP, both counted from token 0. Only those
// that lie wholly within the `middle` tokens are sparse: every other group sees all the keys, and every other block is
// seen by all the queries. A tensor with a row for each of the middle's blocks or groups holds head 0's rows first.
#pragma once

#include "runtime/numbers.h"
#include "runtime/tensor.h"

enum { KEY_BLOCK = 64, QUERY_GROUP = 128 };

// The runs of `length` tokens that lie wholly within the middle, by their numbers.
static inline Interval runs_within(Interval middle, int64_t length) {
    int64_t first = divide_up(middle.first, length);
    return (Interval){first, larger((middle.first + middle.count) / length - first, 0)};
}

// out[head][run] = round((the sum of that head's rows of x in the run) / length), for the runs within the middle.
typedef struct {
    Tensor out; // [heads * runs, head size]
    Tensor x;   // laid out as an operand of attention
    int64_t heads;
    bool heads_first;
    Interval middle;
    int64_t length; // KEY_BLOCK or QUERY_GROUP
} BlockMeansOp;

#define POOLED_BIAS 4.15888308f // ln(KEY_BLOCK), which makes one key weigh as much as a block of them

// Lists the blocks that each of the middle's groups is to see, in ascending order. All those outside the middle are
// listed, and the rest of the list goes to the middle's best: first the group's own tokens, then by the dot product of
// the two means, where a NaN counts as the largest. Between equals the earlier block wins.
typedef struct {
    Tensor out;                    // I32 [heads * groups, blocks kept]
    Tensor query_means, key_means; // from BlockMeansOp
    Tensor bias; // also written. F32 [heads * groups, the middle's blocks rounded up to a multiple of KEY_BLOCK]:
                 // POOLED_BIAS for a block that is not listed, and -BF16_MAX in every other column
    int64_t heads;
    Interval middle;
    int64_t blocks; // of all the keys
} ChooseBlocksOp;

// AttentionOp without a mask, but for the middle's groups. One of those first takes the blocks' means as its keys and
// values, with its row of `bias` as their mask, and then goes on through the blocks of its list and no others.
// If the list has every block, the bytes are AttentionOp's.
typedef struct {
    Tensor out, q, k, v;
    Tensor key_means, value_means; // from BlockMeansOp
    Tensor state;                  // if `keys` are not all of them, the softmax is left here for an AttentionOp
    Tensor lists, bias;            // from ChooseBlocksOp
    int64_t heads;
    bool heads_first;
    float scale;
    int64_t queries, keys; // how many it takes, from the first on
    Interval middle;
} SparseAttentionOp;
