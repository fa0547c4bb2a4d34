// The vocoder's ops. A filter's sum is one chain of fused multiply-adds, from the earliest sample to the latest.
#include "kernels/shared/reference.h"

#include "kernels/sound/formulas.h"

void reference_resample(const ResampleOp *op) {
    for (int64_t n = 0; n < op->out.rows; n++) {
        FilterTerms terms = filter_terms(op, n);
        for (int64_t channel = 0; channel < op->out.columns; channel++) {
            float sum = 0;
            for (int64_t i = 0; i < terms.count; i++) {
                float x = element(op->x, clamped(terms.first_sample + i, 0, op->x.rows - 1), channel);
                sum = fmaf(x, element(op->filter, 0, terms.first_tap + i * terms.tap_step), sum);
            }
            set_element(op->out, n, channel, filter_gain(op) * sum);
        }
    }
}

void reference_snake(const SnakeOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++) {
            float frequency = exponential(element(op->alpha, 0, n)), gain = snake_gain(element(op->beta, 0, n));
            set_element(op->out, m, n, snake_of(element(op->x, m, n), frequency, gain));
        }
}
