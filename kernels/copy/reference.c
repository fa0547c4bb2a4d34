// The ops that move data and compute nothing.
#include "kernels/shared/reference.h"

#include <math.h>

static void copy_from_loop(const CopyOp *op, int level, int64_t to, int64_t from) {
    if (level == op->depth) {
        store_element(op->out.data, op->out.dtype, to, load_element(op->x.data, op->x.dtype, from));
        return;
    }
    CopyLoop loop = op->loops[level];
    for (int64_t i = 0; i < loop.count; i++)
        copy_from_loop(op, level + 1, to + i * loop.out_step, from + i * loop.x_step);
}

void reference_copy(const CopyOp *op) {
    copy_from_loop(op, 0, 0, 0);
}

void reference_gather(const GatherOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++) {
        int32_t index = *(const int32_t *)address_of(op->indices, m, 0);
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, element(op->table, index, n));
    }
}

void reference_fill(const FillOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            if (op->out.dtype == I32)
                *(int32_t *)address_of(op->out, m, n) = (int32_t)lrintf(op->value);
            else
                set_element(op->out, m, n, op->value);
}
