// Widening the weights of an FP8 checkpoint.
#include "kernels/shared/reference.h"

#include "kernels/fp8/formulas.h"

void reference_widen_fp8(const WidenFp8Op *op) {
    float scale = present(op->scale) ? element(op->scale, 0, 0) : 1;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, e4m3_value(*(const uint8_t *)address_of(op->codes, m, n)) * scale);
}
