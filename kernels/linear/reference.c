// The linear layer. Each output is one chain of fused multiply-adds, so SIMD must run across outputs, never along k.
#include "kernels/shared/reference.h"

#include <math.h>

void reference_linear(const LinearOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->weight.rows; n++) {
            float sum = 0;
            for (int64_t k = 0; k < op->weight.columns; k++)
                sum = fmaf(element(op->x, m, k), element(op->weight, n, k), sum);
            set_element(op->out, m, n, present(op->bias) ? sum + element(op->bias, 0, n) : sum);
        }
}
