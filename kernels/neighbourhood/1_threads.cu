// Neighbourhood attention, rung 1: a thread for each head of each query, which walks its own window a frame at a time.
// It takes any type and size, and gives the reference's bytes.
//
// Two neighbouring queries have nine tenths of an 11x11x11 window in common, yet each reads all of it for itself.
#include "kernels/shared/gpu.cuh"

#include "kernels/neighbourhood/window.h"

// A thread's output has a fixed size, so a wider head is done in slices, each of which computes the scores anew.
enum { THREADS = 128, SLICE = 64 };

static __device__ Tensor some_columns(Tensor tensor, int64_t first, int64_t count) {
    tensor.data = address_of(tensor, 0, first);
    tensor.columns = count;
    return tensor;
}

// As softmax_step. A frame of a window can be any size, so its scores are computed twice and not kept.
static __device__ void attend_to_frame(Softmax *softmax, const NeighbourhoodOp *op, const Head *head, int64_t query,
                                       Grid corner, Grid size) {
    float maximum = softmax->maximum;
    for (Grid key = corner; key.height < corner.height + size.height; key.height++)
        for (key.width = corner.width; key.width < corner.width + size.width; key.width++)
            maximum = fmaxf(maximum, dot_product(head->q, query, head->k, row_at(op->k.grid, key)) * op->scale);

    float correction = exponential(softmax->maximum - maximum);
    softmax->maximum = maximum;
    softmax->sum *= correction;
    for (int64_t i = 0; i < head->v.columns; i++)
        softmax->output[i] *= correction;

    for (Grid key = corner; key.height < corner.height + size.height; key.height++)
        for (key.width = corner.width; key.width < corner.width + size.width; key.width++) {
            float weight =
                exponential(dot_product(head->q, query, head->k, row_at(op->k.grid, key)) * op->scale - maximum);
            softmax->sum += weight;
            for (int64_t i = 0, value = value_row(op, key); i < head->v.columns; i++)
                softmax->output[i] = fmaf(element(head->v, value, i), weight, softmax->output[i]);
        }
}

static __global__ void attend_by_threads(KERNEL_ARGUMENT(NeighbourhoodOp) op) {
    if (thread_number() >= op.heads * op.q.rows)
        return;
    int64_t query = thread_number() % op.q.rows, size = op.q.columns / op.heads;
    int64_t first = thread_number() / op.q.rows * size, skipped = blockIdx.y * SLICE;
    int64_t slice = smaller(size - skipped, SLICE);
    Head head = {some_columns(op.out, first + skipped, slice), some_columns(op.q, first, size),
                 some_columns(op.k, first, size), some_columns(op.v, first + skipped, slice)};

    float output[SLICE];
    Softmax softmax = softmax_start(output, slice);
    Window window = window_of(&op, pixel_at(op.q.grid, query));
    for (Grid corner = window.first; corner.frames < window.first.frames + window.size.frames; corner.frames++)
        attend_to_frame(&softmax, &op, &head, query, corner, window.size);
    softmax_finish(&softmax, head.out, query);
}

static void run(Gpu *gpu, const NeighbourhoodOp *op) {
    dim3 blocks = blocks_of(divide_up(op->heads * op->q.rows, THREADS), divide_up(op->q.columns / op->heads, SLICE));
    LAUNCH_KERNEL(gpu, attend_by_threads, blocks, THREADS, 0, *op);
}

RUNG(NEIGHBOURHOOD, neighbourhood, 1, "threads", PLAIN_CORES, takes_any, run)
