// Attention, rung 1: the formula as it is written. One kernel stores the score of every query for every key, a second
// turns each row of scores into weights, and a third mixes the values with them.
//
// The scores are the trouble. At 63,240 tokens one head has 16 GB of them, against 65 MB for its q, k, v and output
// together, and each score goes to or from memory at least five times.
#include "kernels/attention/heads.cuh"

enum { THREADS = 256 };

// As many of a head's queries as there is room for.
typedef struct {
    int64_t head, first_query, queries;
    float *scores; // [queries, keys]
} Piece;

static __global__ void store_scores(KERNEL_ARGUMENT(Attention) all, Piece piece) {
    int64_t index = thread_number(), keys = all.shape.keys;
    if (index >= piece.queries * keys)
        return;
    Head head = find_head(&all, piece.head);
    int64_t query = piece.first_query + index / keys, key = index % keys;
    float score = score_of(&all.op, &head, query, key, dot_product(head.q, query, head.k, key));
    piece.scores[index] = sees(&all.op, query, key) ? score : -INFINITY;
}

static __global__ void scores_to_weights(Piece piece, int64_t keys) {
    if (thread_number() >= piece.queries)
        return;
    float *row = piece.scores + thread_number() * keys, maximum = NO_MAXIMUM, sum = 0;
    for (int64_t key = 0; key < keys; key++)
        maximum = fmaxf(maximum, row[key]);
    for (int64_t key = 0; key < keys; key++)
        sum += row[key] = exponential(row[key] - maximum);
    for (int64_t key = 0; key < keys; key++)
        row[key] /= sum;
}

static __global__ void mix_values(KERNEL_ARGUMENT(Attention) all, Piece piece) {
    int64_t row = thread_number() / all.shape.head_size, column = thread_number() % all.shape.head_size;
    if (row >= piece.queries)
        return;
    Head head = find_head(&all, piece.head);
    float sum = 0;
    for (int64_t key = 0; key < all.shape.keys; key++)
        sum = fmaf(piece.scores[row * all.shape.keys + key], element(head.v, key, column), sum);
    set_element(head.out, piece.first_query + row, column, sum);
}

static void run(Gpu *gpu, const AttentionOp *op) {
    Attention all = with_shape(op);
    int64_t queries = all.shape.queries, keys = all.shape.keys, row_bytes = keys * (int64_t)sizeof(float);
    int64_t most = clamped(gpu->scratch_left / row_bytes, 1, queries);
    float *scores = (float *)take_scratch(gpu, most * row_bytes);
    for (int64_t head = 0; head < op->heads; head++)
        for (int64_t first = 0; first < queries; first += most) {
            Piece piece = {head, first, smaller(most, queries - first), scores};
            int64_t pairs = piece.queries * keys, outputs = piece.queries * all.shape.head_size;
            LAUNCH_KERNEL(gpu, store_scores, blocks_of(divide_up(pairs, THREADS)), THREADS, 0, all, piece);
            LAUNCH_KERNEL(gpu, scores_to_weights, blocks_of(divide_up(piece.queries, THREADS)), THREADS, 0, piece,
                          keys);
            LAUNCH_KERNEL(gpu, mix_values, blocks_of(divide_up(outputs, THREADS)), THREADS, 0, all, piece);
        }
}

RUNG(ATTENTION, attention, 1, "materialised", PLAIN_CORES, whole_softmax_only, run)
