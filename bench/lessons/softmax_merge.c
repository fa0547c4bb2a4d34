// Chapter 4's experiment: two ways to split one softmax in two, and how many outputs each of them changes.
#include <stdio.h>

#include "kernels/attention/softmax.h"

enum { QUERIES = 200, VIDEO_KEYS = 1000, GUIDE_KEYS = 90, KEYS = VIDEO_KEYS + GUIDE_KEYS, HEAD_SIZE = 64 };

typedef struct {
    Tensor q, k, v;
    int64_t query;
} Problem;

static Tensor random_bf16(uint16_t *data, int64_t rows, uint64_t seed) {
    Tensor tensor = tensor_at(data, BF16, rows, HEAD_SIZE);
    for (int64_t i = 0; i < rows * HEAD_SIZE; i++)
        data[i] = float_to_bf16((float)(scramble(seed << 32 | (uint64_t)i) >> 40) / 0x1p22f - 2);
    return tensor;
}

// Takes in the keys [first, end), a tile at a time.
static void attend(const Problem *problem, Softmax *softmax, int64_t first, int64_t end) {
    for (; first < end; first += KEY_TILE) {
        float scores[KEY_TILE];
        int64_t keys[KEY_TILE], count = smaller(KEY_TILE, end - first);
        for (int64_t j = 0; j < count; j++) {
            keys[j] = first + j;
            scores[j] = dot_product(problem->q, problem->query, problem->k, keys[j]) / 8 +
                        (keys[j] < VIDEO_KEYS ? 0 : logf(0.7f));
        }
        softmax_step(softmax, scores, keys, count, problem->v);
    }
}

static float result(const Softmax *softmax, Dtype dtype, int channel) {
    return rounded(dtype, softmax_result(softmax->output[channel], softmax->sum));
}

// What libraries offer: two finished results, weighted by the log of each one's sum of exponentials.
static float merged(const Softmax *a, const Softmax *b, Dtype dtype, int channel) {
    float log_a = a->maximum + logarithm(a->sum), log_b = b->maximum + logarithm(b->sum);
    float share_of_b = 1 / (1 + exponential(log_a - log_b));
    return rounded(dtype, (1 - share_of_b) * result(a, dtype, channel) + share_of_b * result(b, dtype, channel));
}

static void compare(Problem problem, Dtype dtype) {
    int changed_by_merging = 0, changed_by_continuing = 0;
    float largest = 0;
    for (problem.query = 0; problem.query < QUERIES; problem.query++) {
        float outputs[4][HEAD_SIZE];
        Softmax whole = softmax_start(outputs[0], HEAD_SIZE), continued = softmax_start(outputs[1], HEAD_SIZE);
        Softmax video = softmax_start(outputs[2], HEAD_SIZE), guide = softmax_start(outputs[3], HEAD_SIZE);
        attend(&problem, &whole, 0, KEYS);
        attend(&problem, &video, 0, VIDEO_KEYS);
        attend(&problem, &guide, VIDEO_KEYS, KEYS);
        attend(&problem, &continued, 0, VIDEO_KEYS - VIDEO_KEYS % KEY_TILE);
        attend(&problem, &continued, VIDEO_KEYS - VIDEO_KEYS % KEY_TILE, KEYS);
        for (int channel = 0; channel < HEAD_SIZE; channel++) {
            float want = result(&whole, dtype, channel), by_merging = merged(&video, &guide, dtype, channel);
            changed_by_merging += by_merging != want;
            changed_by_continuing += result(&continued, dtype, channel) != want;
            largest = fmaxf(largest, fabsf(by_merging - want));
        }
    }
    printf("%-4s  merging changes %5d of %d outputs, by at most %.1e; continuing changes %d\n",
           dtype == BF16 ? "bf16" : "f32", changed_by_merging, QUERIES * HEAD_SIZE, (double)largest,
           changed_by_continuing);
}

int main(void) {
    static uint16_t q[QUERIES * HEAD_SIZE], k[KEYS * HEAD_SIZE], v[KEYS * HEAD_SIZE];
    Problem problem = {random_bf16(q, QUERIES, 1), random_bf16(k, KEYS, 2), random_bf16(v, KEYS, 3), 0};
    compare(problem, BF16);
    compare(problem, F32);
    return 0;
}
