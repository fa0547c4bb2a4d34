// The arithmetic of the 8-bit linear layer, for every kernel.
#pragma once

#include "kernels/shared/elements.h"
#include "kernels/shared/minifloats.h"

// ---- Rotating

// The 4 x 4 matrix, on four values that lie `step` apart.
FORMULA void mix_four(float *values, int64_t step) {
    float a = values[0], b = values[step], c = values[2 * step], d = values[3 * step];
    values[0] = (a + b) + (c - d);
    values[step] = (a + b) - (c - d);
    values[2 * step] = (c + d) + (a - b);
    values[3 * step] = (c + d) - (a - b);
}

// Its Kronecker power is one such pass for each digit of an index in base 4: 8 additions a value for a group of 256,
// where a matrix product would take 256. The division by sqrt(group) is left to step_of.
FORMULA void rotate_group(float *values, int64_t group) {
    for (int64_t step = 1; step < group; step *= 4)
        for (int64_t first = 0; first < group; first += 4 * step)
            for (int64_t i = first; i < first + step; i++)
                mix_four(values + i, step);
}

// ---- Quantizing

typedef struct {
    float scale, codes_per_unit;
} QuantizationStep;

// The floor on the scale is for rows of zeros.
FORMULA QuantizationStep step_of(uint32_t largest, int64_t group) {
    float shrink = 1 / sqrtf((float)group), scale = float_of(largest) * shrink / 127;
    scale = scale < 1e-30f ? 1e-30f : scale;
    return (QuantizationStep){scale, shrink / scale};
}

FORMULA uint8_t code_of(float value, QuantizationStep step) {
    return (uint8_t)bits_of(fmaf(value, step.codes_per_unit, ROUNDER));
}

// Rotates each group twice, to find the row's largest value and then to use it, so a row of any length will do.
FORMULA void rotate_quantize_row(const RotateQuantizeOp *op, int64_t m) {
    float values[MAX_ROTATION] = {0};
    uint32_t largest = 0;
    for (int pass = 0; pass < 2; pass++) {
        QuantizationStep step = step_of(largest, op->group);
        for (int64_t first = 0; first < op->x.columns; first += op->group) {
            for (int64_t i = 0; i < op->group; i++)
                values[i] = element(op->x, m, first + i);
            rotate_group(values, op->group);
            for (int64_t i = 0; i < op->group; i++)
                if (pass == 0)
                    largest = larger_magnitude(largest, values[i]);
                else
                    *(uint8_t *)address_of(op->codes, m, first + i) = code_of(values[i], step);
        }
    }
    set_element(op->scales, m, 0, step_of(largest, op->group).scale);
}

// ---- Multiplying

FORMULA float scaled_sum(int32_t sum, float x_scale, float weight_scale, float bias) {
    return fmaf((float)sum, x_scale * weight_scale, bias);
}

FORMULA float int8_linear_element(const Int8LinearOp *op, int64_t m, int64_t n) {
    const int8_t *x = (const int8_t *)address_of(op->x.codes, m, 0);
    const int8_t *weight = (const int8_t *)address_of(op->weight.codes, n, 0);
    int32_t sum = 0;
    for (int64_t k = 0; k < op->x.codes.columns; k++)
        sum += x[k] * weight[k];
    return scaled_sum(sum, element(op->x.scales, m, 0), element(op->weight.scales, n, 0),
                      present(op->bias) ? element(op->bias, 0, n) : 0);
}
