// The fused ops. Where a chain has a norm or a rotation, that op's own reference runs, on one row at a time.
#include "kernels/shared/reference.h"

#include "kernels/fused/formulas.h"

// `y` holds a row between the chain's steps, so its type decides whether they round.
void reference_add_norm(const AddNormOp *op) {
    float room[op->x.columns];
    Tensor y = tensor_at(room, midway_type(op->out.dtype, op->rounds_once), 1, op->x.columns);
    for (int64_t m = 0; m < op->out.rows; m++) {
        for (int64_t n = 0; n < y.columns && present(op->updates[0]); n++) {
            float sum = element(op->x, m, n) + element(op->updates[0], m, n);
            set_element(op->x, m, n,
                        present(op->updates[1]) ? rounded(y.dtype, sum) + element(op->updates[1], m, n) : sum);
        }
        reference_norm(&(NormOp){y, rows_of(op->x, m, 1), op->weight, .group = y.columns, .epsilon = op->epsilon});
        for (int64_t n = 0; n < y.columns; n++) {
            float value = element(y, 0, n);
            if (present(op->factor))
                value = scaled_and_shifted(y.dtype, value, element(op->factor, 0, n), element(op->shift, 0, n));
            set_element(op->out, m, n, op->silu ? silu(value) : value);
        }
    }
}

void reference_norm_rope(const NormRopeOp *op) {
    float room[op->x.columns];
    Tensor y = tensor_at(room, midway_type(op->out.dtype, op->rounds_once), 1, op->x.columns);
    for (int64_t m = 0; m < op->out.rows; m++) {
        Grid pixel = pixel_at(op->out.grid, m);
        reference_norm(&(NormOp){y, rows_of(op->x, unpadded_row(op, pixel), 1), op->weight, .group = op->weight.columns,
                                 .epsilon = op->epsilon});
        for (int64_t n = 0; n < y.columns; n++)
            set_element(y, 0, n, with_gain(y.dtype, element(y, 0, n), op->gain));
        reference_volume_rope(
            &(VolumeRopeOp){rows_of(op->out, m, 1), y, op->table, op->pairs, moved(op->origin, pixel)});
    }
}

void reference_gated_linear(const GatedLinearOp *op) {
    float gate, value;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++) {
            Tensor x = rows_of(op->x, m, 1);
            reference_linear(&(LinearOp){tensor_at(&gate, F32, 1, 1), x, .weight = rows_of(op->gate, n, 1)});
            reference_linear(&(LinearOp){tensor_at(&value, F32, 1, 1), x, .weight = rows_of(op->up, n, 1)});
            set_element(op->out, m, n, swiglu_of(F32, gate, value));
        }
}

void reference_swiglu(const SwigluOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, swiglu_of(op->out.dtype, element(op->gates, m, n), element(op->values, m, n)));
}
