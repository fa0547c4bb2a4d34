// The element-by-element ops.
#include "kernels/shared/reference.h"

#include "kernels/elementwise/formulas.h"

void reference_map(const MapOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, mapped(op->function, element(op->x, m, n), op->a, op->b));
}

void reference_combine(const CombineOp *op) {
    int64_t run = op->x.columns / op->y.columns;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, combined(op->function, element(op->x, m, n), element(op->y, m, n / run)));
}

void reference_multiply_add(const MultiplyAddOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++) {
            float x = element(op->x, m, n), factor = element(op->factor, indexed(op->index, m), n),
                  addend = element(op->addend, m, n);
            set_element(op->out, m, n, multiplied_and_added(x, op->offset, factor, addend));
        }
}

void reference_widen_fp8(const WidenFp8Op *op) {
    float scale = present(op->scale) ? element(op->scale, 0, 0) : 1;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, e4m3_value(*(const uint8_t *)address_of(op->codes, m, n)) * scale);
}
