// How the blocks are ranked for a group of queries, and what is written of the choice.
#pragma once

#include "kernels/shared/elementary.h"
#include "kernels/shared/elements.h"

// One row of a ChooseBlocksOp. Blocks are counted from the middle's first, except in the list.
typedef struct {
    int32_t *list;
    float *bias;     // until the choice is made, the kernels keep the scores here
    Interval middle; // in blocks
    int64_t own;     // the first block of the group's own tokens
    int64_t places;  // in the list, for the middle's blocks
} Choice;

static inline Choice choice_at(const ChooseBlocksOp *op, int64_t row) {
    Interval blocks = runs_within(op->middle, KEY_BLOCK);
    int64_t group = runs_within(op->middle, QUERY_GROUP).first + row % (op->out.rows / op->heads);
    int64_t own = group * (QUERY_GROUP / KEY_BLOCK) - blocks.first;
    return (Choice){(int32_t *)address_of(op->out, row, 0), (float *)address_of(op->bias, row, 0), blocks, own,
                    op->out.columns - (op->blocks - blocks.count)};
}

// A whole number that orders the blocks as the op does. Floats of one sign are in the order of their bits already.
FORMULA uint32_t merit_of(const Choice *choice, int32_t block) {
    const uint32_t sign = 0x80000000U;
    float score = choice->bias[block] + 0.0f; // which turns -0 into 0
    uint32_t merit = bits_of(score) & sign ? ~bits_of(score) : bits_of(score) | sign;
    merit = score != score ? UINT32_MAX - 1 : merit;
    return (uint32_t)(block - (int32_t)choice->own) < QUERY_GROUP / KEY_BLOCK ? UINT32_MAX : merit;
}

// Writes what no score decides: the blocks outside the middle, and the bias's spare columns. `step` threads may share
// it.
static inline void write_fixed_part(const ChooseBlocksOp *op, const Choice *choice, int64_t first, int64_t step) {
    Interval middle = choice->middle;
    for (int64_t block = first; block < middle.first; block += step)
        choice->list[block] = (int32_t)block;
    for (int64_t block = middle.first + middle.count + first; block < op->blocks; block += step)
        choice->list[block - middle.count + choice->places] = (int32_t)block;
    for (int64_t column = middle.count + first; column < op->bias.columns; column += step)
        choice->bias[column] = -BF16_MAX;
}

// `place` is how many of the middle's blocks before this one are kept.
static inline void write_verdict(const Choice *choice, int64_t block, bool kept, int64_t place) {
    choice->bias[block] = kept ? -BF16_MAX : POOLED_BIAS;
    if (kept)
        choice->list[choice->middle.first + place] = (int32_t)(choice->middle.first + block);
}
