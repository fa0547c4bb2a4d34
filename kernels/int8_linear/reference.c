// The linear layer in 8 bits. The loops are in formulas.h, because the lowest CUDA rungs run them too.
#include "kernels/shared/reference.h"

#include "kernels/int8_linear/formulas.h"

void reference_rotate_quantize(const RotateQuantizeOp *op) {
    for (int64_t m = 0; m < op->x.rows; m++)
        rotate_quantize_row(op, m);
}

void reference_int8_linear(const Int8LinearOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, int8_linear_element(op, m, n));
}
