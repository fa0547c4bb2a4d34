// Noise and the steps of the denoising loop, a block at a time.
#include "kernels/sampling/formulas.h"
#include "kernels/simd/tuned.h"

// A block's counters, and then its random words. Vectors want like beside like.
typedef struct {
    uint32_t a[BLOCK_ELEMENTS], b[BLOCK_ELEMENTS], c[BLOCK_ELEMENTS], d[BLOCK_ELEMENTS];
} Words;

FORMULA void scramble_words(Words *words, int64_t i, uint64_t key) {
    PhiloxWords random = philox((PhiloxWords){words->a[i], words->b[i], words->c[i], words->d[i]}, key);
    words->a[i] = random.a;
    words->b[i] = random.b;
    words->c[i] = random.c;
    words->d[i] = random.d;
}

// four_normals for each counter, in two loops that are each simple enough to be vectorised.
static void draw_normals(float *normals, Words *words, int64_t count, uint64_t key) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        scramble_words(words, i, key);
    VECTORISED
    for (int64_t i = 0; i < count; i++) {
        normal_pair(words->a[i], words->b[i], &normals[4 * i], &normals[4 * i + 1]);
        normal_pair(words->c[i], words->d[i], &normals[4 * i + 2], &normals[4 * i + 3]);
    }
}

// The counters of the whole block are laid out first, so that the vectors are full even when a row needs only one.
static void noise_block(const void *context, Block block, float *const buffers[]) {
    const NoiseOp *op = context;
    int64_t fours = divide_up(block.columns, 4), count = 0;
    Words words;
    float normals[4 * BLOCK_ELEMENTS];
    Grid pixel = pixel_at(op->out.grid, block.row);
    for (int64_t m = 0; m < block.rows; m++, pixel = next_pixel(op->out.grid, pixel)) {
        PhiloxWords counter = pixel_counter(op, pixel);
        for (int64_t four = 0; four < fours; four++, count++) {
            words.a[count] = counter.a;
            words.b[count] = counter.b;
            words.c[count] = counter.c;
            words.d[count] = (uint32_t)(block.column / 4 + four);
        }
    }
    draw_normals(normals, &words, count, op->key);
    store_sums(&op->out, block, normals, 4 * fours, NULL);
}

void TUNED(noise)(const NoiseOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 4, noise_block, op);
}

static void lerp_block(const void *context, Block block, float *const buffers[]) {
    const LerpOp *op = context;
    float *x = load_block(buffers[0], &op->from, block);
    const float *to = load_block(buffers[1], &op->to, block);
    const float *weight = load_spread(buffers[2], &op->weight, block, op->out.columns);
    VECTORISED
    for (int64_t i = 0; i < block_elements(block); i++)
        x[i] = interpolated(x[i], to[i], weight[i]);
    store_block(&op->out, block, x);
}

void TUNED(lerp)(const LerpOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, lerp_block, op);
}

static void predict_block(const void *context, Block block, float *const buffers[]) {
    const PredictOp *op = context;
    float *x = load_block(buffers[0], &op->latent, block);
    const float *velocity = load_block(buffers[1], &op->velocity, block);
    for (int64_t m = 0; m < block.rows; m++) {
        float sigma = row_sigma(op, block.row + m);
        VECTORISED
        for (int64_t i = m * block.columns; i < (m + 1) * block.columns; i++)
            x[i] = predicted(x[i], velocity[i], sigma);
    }
    store_block(&op->out, block, x);
}

void TUNED(predict)(const PredictOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, predict_block, op);
}

static void euler_block(const void *context, Block block, float *const buffers[]) {
    const EulerOp *op = context;
    EulerStep step = euler_step(op);
    float *x = load_block(buffers[0], &op->latent, block);
    const float *x0 = load_block(buffers[1], &op->x0, block);
    VECTORISED
    for (int64_t i = 0; i < block_elements(block); i++)
        x[i] = interpolated(x0[i], x[i], step.kept);
    if (present(op->noise)) {
        const float *noise = load_block(buffers[2], &op->noise, block);
        VECTORISED
        for (int64_t i = 0; i < block_elements(block); i++)
            x[i] = renoised(step, x[i], noise[i]);
    }
    store_block(&op->out, block, x);
}

void TUNED(euler)(const EulerOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, euler_block, op);
}

static void weighted_sum_block(const void *context, Block block, float *const buffers[]) {
    const WeightedSumOp *op = context;
    float *sum = memset(buffers[0], 0, (size_t)block_elements(block) * sizeof(float));
    for (int term = 0; term < MAX_TERMS && present(op->terms[term]); term++) {
        const float *x = load_block(buffers[1], &op->terms[term], block);
        float weight = weight_of_term(op, term);
        VECTORISED
        for (int64_t i = 0; i < block_elements(block); i++)
            sum[i] += weight * x[i];
    }
    store_block(&op->out, block, sum);
}

void TUNED(weighted_sum)(const WeightedSumOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, weighted_sum_block, op);
}
