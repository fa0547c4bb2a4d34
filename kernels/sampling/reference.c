// Noise, and the steps of the denoising loop.
#include "kernels/shared/reference.h"

#include "kernels/sampling/formulas.h"

void reference_noise(const NoiseOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++) {
        PhiloxWords counter = noise_counter(op, m);
        for (int64_t n = 0; n < op->out.columns; n++) {
            float normals[4];
            counter.d = (uint32_t)(n / 4);
            four_normals(counter, op->key, normals);
            set_element(op->out, m, n, normals[n % 4]);
        }
    }
}

void reference_lerp(const LerpOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++) {
        float weight = element(op->weight, m, 0);
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, interpolated(element(op->from, m, n), element(op->to, m, n), weight));
    }
}

void reference_predict(const PredictOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++) {
        float sigma = row_sigma(op, m);
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, predicted(element(op->latent, m, n), element(op->velocity, m, n), sigma));
    }
}

void reference_euler(const EulerOp *op) {
    EulerStep step = euler_step(op);
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++) {
            float x = interpolated(element(op->x0, m, n), element(op->latent, m, n), step.kept);
            set_element(op->out, m, n, present(op->noise) ? renoised(step, x, element(op->noise, m, n)) : x);
        }
}

void reference_weighted_sum(const WeightedSumOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++) {
            float sum = 0;
            for (int i = 0; i < MAX_TERMS && present(op->terms[i]); i++)
                sum += weight_of_term(op, i) * element(op->terms[i], m, n);
            set_element(op->out, m, n, sum);
        }
}
