// Normalisation, a block of whole groups at a time.
#include "kernels/norm/formulas.h"
#include "kernels/simd/tuned.h"

// ---- Runs of floats. The definition's partial sums are the lanes of a few vectors

enum { PARTIAL_VECTORS = PARTIALS / LANES };

// As `fold`, for `count` vectors.
FORMULA Vector fold_vectors(Vector *vectors, int count) {
    UNROLLED
    for (int half = count / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            vectors[i] += vectors[i + half];
    }
    return vectors[0];
}

// The partial sums of x - mean, or of its square, folded until one vector holds them.
FORMULA Vector run_partials(Moment moment, const float *x, int64_t count, float mean) {
    Vector partials[PARTIAL_VECTORS] = {0};
    int64_t first = 0;
    for (; first + PARTIALS <= count; first += PARTIALS) {
        UNROLLED
        for (int i = 0; i < PARTIAL_VECTORS; i++) {
            Vector deviation = load_vector(x + first + i * LANES) - mean;
            if (moment == SQUARES)
                partials[i] = fused_lanes(deviation, deviation, partials[i]);
            else
                partials[i] += deviation;
        }
    }
    if (first < count) {
        float rest[PARTIALS];
        UNROLLED
        for (int i = 0; i < PARTIAL_VECTORS; i++)
            store_vector(rest + i * LANES, partials[i]);
        VECTORISED
        for (int64_t i = 0; i < count - first; i++)
            rest[i] = add_moment(moment, x[first + i] - mean, rest[i]);
        UNROLLED
        for (int i = 0; i < PARTIAL_VECTORS; i++)
            partials[i] = load_vector(rest + i * LANES);
    }
    return fold_vectors(partials, PARTIAL_VECTORS);
}

// Finishes the fold of LANES runs at once, by turning their partial sums on their side. Lane n gets run n's sum.
FORMULA Vector fold_across(const Vector partials[LANES]) {
    Vector turned[LANES];
    UNROLLED
    for (int lane = 0; lane < LANES; lane += 4)
        load_transposed(turned + lane, (const char *)partials + lane * sizeof(float), sizeof(Vector));
    return fold_vectors(turned, LANES);
}

// The sum of x - mean, or of its square.
FORMULA float run_sum(Moment moment, const float *x, int64_t count, float mean) {
    float partials[LANES];
    store_vector(partials, run_partials(moment, x, count, mean));
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            partials[i] += partials[i + half];
    }
    return partials[0];
}

// The average of each of up to LANES runs, or of its squares, about its mean if those are given.
FORMULA Vector run_averages(Moment moment, const float *x, int64_t runs, int64_t count, const Vector *means) {
    Vector partials[LANES];
    for (int run = 0; run < LANES; run++)
        partials[run] =
            run_partials(moment, x + smaller(run, runs) * count, run < runs ? count : 0, means ? (*means)[run] : 0);
    return fold_across(partials) / (float)count;
}

static inline void standardise(float *x, int64_t count, float mean, float inverse, const float *weight) {
    if (weight) {
        VECTORISED
        for (int64_t i = 0; i < count; i++)
            x[i] = (x[i] - mean) * inverse * weight[i];
    } else {
        VECTORISED
        for (int64_t i = 0; i < count; i++)
            x[i] = (x[i] - mean) * inverse;
    }
}

// A run's sum, root and division each wait for the last, so several runs take each step together, one to a lane.
void normalise_runs(float *x, int64_t runs, int64_t count, bool centre, float epsilon, const float *weight) {
    for (int64_t first = 0; first < runs; first += LANES, x += LANES * count) {
        int64_t together = smaller(LANES, runs - first);
        Vector means = centre ? run_averages(VALUES, x, together, count, NULL) : (Vector){0};
        float inverses[LANES];
        store_vector(inverses, centre ? run_averages(SQUARES, x, together, count, &means)
                                      : run_averages(SQUARES, x, together, count, NULL));
        VECTORISED
        for (int run = 0; run < LANES; run++)
            inverses[run] = inverse_deviation(inverses[run], epsilon);
        for (int64_t run = 0; run < together; run++)
            standardise(x + run * count, count, means[run], inverses[run], weight);
    }
}

// ---- The ops

FORMULA void modulate_values(Dtype dtype, float *y, const float *scale, const float *shift, int64_t count) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        y[i] = modulate(rounded(dtype, y[i]), scale[i], shift[i]);
}

static void norm_block(const void *context, Block block, float *const buffers[]) {
    const NormOp *op = context;
    float *x = load_block(buffers[0], &op->x, block);
    const float *weight = present(op->weight) ? load_block(buffers[1], &op->weight, (Block){0, 1, 0, op->group}) : NULL;
    int64_t count = block_elements(block);
    normalise_runs(x, count / op->group, op->group, op->centre, op->epsilon, weight);
    if (present(op->scale)) {
        const float *scale = load_indexed(buffers[1], &op->scale, block, &op->index);
        const float *shift = load_indexed(buffers[2], &op->shift, block, &op->index);
        FOR_TYPE(op->out.dtype, modulate_values, x, scale, shift, count);
    }
    store_block(&op->out, block, x);
}

void TUNED(norm)(const NormOp *op, Workers *workers) {
    for_each_block(workers, &op->out, op->group, norm_block, op);
}

// `group` is all rows of some columns, and `values` has room for one of those rows.
FORMULA float total(Moment moment, const Tensor *x, Block group, float mean, float *values) {
    float partials[PARTIALS] = {0};
    for (int64_t row = 0; row < group.rows; row++) {
        load_block(values, x, (Block){row, 1, group.column, group.columns});
        partials[row % PARTIALS] += run_sum(moment, values, group.columns, mean);
    }
    return fold(partials);
}

static void group_norm_task(const void *context, int64_t task, float *scratch) {
    const GroupNormOp *op = context;
    int64_t size = op->x.columns / op->groups;
    Block group = {0, op->x.rows, task * size, size};
    float *x = scratch, count = (float)block_elements(group), mean = total(VALUES, &op->x, group, 0, x) / count;
    float inverse = inverse_deviation(total(SQUARES, &op->x, group, mean, x) / count, op->epsilon);
    const float *weight = load_block(scratch + size, &op->weight, top_of(group));
    const float *bias = load_block(scratch + 2 * size, &op->bias, top_of(group));
    for (Block row = top_of(group); row.row < group.rows; row.row++) {
        load_block(x, &op->x, row);
        VECTORISED
        for (int64_t i = 0; i < size; i++)
            x[i] = (x[i] - mean) * inverse * weight[i] + bias[i];
        store_block(&op->out, row, x);
    }
}

void TUNED(group_norm)(const GroupNormOp *op, Workers *workers) {
    run_tasks(workers, (Tasks){group_norm_task, op, op->groups, .work = op->x.rows * op->x.columns * ELEMENT_WORK,
                               .scratch_floats = 3 * (op->x.columns / op->groups)});
}

static void find_moments(const void *context, int64_t task, float *scratch) {
    const MomentsOp *op = context;
    Block all = {0, op->x.rows, 0, op->x.columns};
    float mean = moment_from_sum(op, VALUES, total(VALUES, &op->x, all, 0, scratch));
    set_element(op->out, 0, MEAN, mean);
    set_element(op->out, 0, DEVIATION, moment_from_sum(op, SQUARES, total(SQUARES, &op->x, all, mean, scratch)));
}

// A latent is small beside the pass that predicted it, so one thread will do.
void TUNED(moments)(const MomentsOp *op, Workers *workers) {
    run_tasks(workers, (Tasks){find_moments, op, .count = 1, .scratch_floats = op->x.columns});
}
