// Normalisation. The mean is found first and the variance from it, which stays accurate when the mean is large.
#include "kernels/shared/reference.h"

#include "kernels/norm/formulas.h"

// The sum of x - mean, or of its square, along one row.
static float row_sum(Moment moment, Tensor x, int64_t row, float mean) {
    float partials[PARTIALS] = {0};
    for (int64_t i = 0; i < x.columns; i++)
        partials[i % PARTIALS] = add_moment(moment, element(x, row, i) - mean, partials[i % PARTIALS]);
    return fold(partials);
}

// The same over all rows, whose sums are dealt out in their turn.
static float total(Moment moment, Tensor x, float mean) {
    float partials[PARTIALS] = {0};
    for (int64_t row = 0; row < x.rows; row++)
        partials[row % PARTIALS] += row_sum(moment, x, row, mean);
    return fold(partials);
}

static void normalise_group(const NormOp *op, int64_t row, int64_t first) {
    Tensor x = columns_of(op->x, first, op->group);
    float mean = op->centre ? row_sum(VALUES, x, row, 0) / (float)op->group : 0;
    float inverse = inverse_deviation(row_sum(SQUARES, x, row, mean) / (float)op->group, op->epsilon);
    int64_t source = indexed(op->index, row);
    for (int64_t i = 0; i < op->group; i++) {
        float y = (element(x, row, i) - mean) * inverse;
        if (present(op->weight))
            y *= element(op->weight, 0, i);
        y = rounded(op->out.dtype, y);
        if (present(op->scale))
            y = modulate(y, element(op->scale, source, first + i), element(op->shift, source, first + i));
        set_element(op->out, row, first + i, y);
    }
}

void reference_norm(const NormOp *op) {
    for (int64_t row = 0; row < op->out.rows; row++)
        for (int64_t first = 0; first < op->out.columns; first += op->group)
            normalise_group(op, row, first);
}

void reference_group_norm(const GroupNormOp *op) {
    int64_t size = op->x.columns / op->groups;
    for (int64_t first = 0; first < op->x.columns; first += size) {
        Tensor x = columns_of(op->x, first, size);
        float count = (float)(x.rows * size), mean = total(VALUES, x, 0) / count;
        float inverse = inverse_deviation(total(SQUARES, x, mean) / count, op->epsilon);
        for (int64_t row = 0; row < x.rows; row++)
            for (int64_t i = first; i < first + size; i++) {
                float y = (element(op->x, row, i) - mean) * inverse;
                set_element(op->out, row, i, y * element(op->weight, 0, i) + element(op->bias, 0, i));
            }
    }
}

void reference_moments(const MomentsOp *op) {
    float mean = moment_from_sum(op, VALUES, total(VALUES, op->x, 0));
    set_element(op->out, 0, MEAN, mean);
    set_element(op->out, 0, DEVIATION, moment_from_sum(op, SQUARES, total(SQUARES, op->x, mean)));
}
