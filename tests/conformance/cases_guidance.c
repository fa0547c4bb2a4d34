// The cases of the ops in ops_guidance.h, and their definitions in float64.
#include <math.h>

#include "tests/conformance/draws.h"

Op draw_weighted_sum(Trial *trial) {
    WeightedSumOp op = {.terms = {matrix(trial, 1)}};
    int count = (int)between(trial, 1, MAX_TERMS);
    for (int i = 1; i < count; i++)
        op.terms[i] = input_like(trial, op.terms[0]);
    for (int i = 0; i < MAX_TERMS; i++)
        op.weights[i] = 8 * random_float(&trial->random);
    op.weights_on_device = coin(trial) ? floats(trial, 1, MAX_TERMS, -8, 8) : NO_TENSOR;
    op.out = maybe_in_place(trial, op.terms[between(trial, 0, count - 1)]);
    return (Op){OP_WEIGHTED_SUM, .weighted_sum = op};
}

void define_weighted_sum(Trial *trial, const WeightedSumOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        double sum = 0, size_of_terms = 0;
        for (int i = 0; i < MAX_TERMS && present(op->terms[i]); i++) {
            double weight = present(op->weights_on_device) ? element(op->weights_on_device, 0, i) : op->weights[i];
            sum += weight * element(op->terms[i], m, n);
            size_of_terms += fabs(weight * element(op->terms[i], m, n));
        }
        expect_in(trial, op->out, m, n, sum, F32_ERROR * size_of_terms);
    }
}

// A mean that is large beside the deviation defeats the formula that needs only one pass.
Op draw_moments(Trial *trial) {
    float centre = coin(trial) ? 0 : 30;
    Tensor x = randomised(trial, matrix(trial, 1), centre - 1, centre + 1);
    return (Op){OP_MOMENTS, .moments = {blank_tensor(trial, F32, 1, MOMENTS, MOMENTS, 0), x}};
}

void define_moments(Trial *trial, const MomentsOp *op) {
    double count = (double)(op->x.rows * op->x.columns), mean = 0, squares = 0;
    FOR_EACH_ELEMENT(m, n, op->x) {
        mean += element(op->x, m, n) / count;
    }
    FOR_EACH_ELEMENT(m, n, op->x) {
        squares += pow(element(op->x, m, n) - mean, 2);
    }
    double error = F32_ERROR * (fabs(mean) + 1);
    expect_in(trial, op->out, 0, MEAN, mean, error);
    expect_in(trial, op->out, 0, DEVIATION, count > 1 ? sqrt(squares / (count - 1)) : 0, error);
}
