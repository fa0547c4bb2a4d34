// The mean and deviation of a whole tensor, left on the card. Blocks cannot wait for each other, so each sum takes two
// kernels: a warp for each row, then one warp for the rows' sums. That is the reference's order, and gives its bytes.
#include "kernels/norm/row.cuh"

enum { WARPS = 8 };

static __global__ void sum_rows(KERNEL_ARGUMENT(MomentsOp) op, Moment moment, float *sums) {
    int64_t row = thread_number() / WARP;
    if (row >= op.x.rows)
        return;
    float mean = moment == SQUARES ? read_one(op.out, 0, MEAN) : 0, sum = 0;
    for (int64_t i = threadIdx.x % WARP; i < op.x.columns; i += WARP)
        sum = add_moment(moment, read_one(op.x, row, i) - mean, sum);
    sum = sum_over_lanes(sum, WARP);
    if (threadIdx.x % WARP == 0)
        sums[row] = sum;
}

static __global__ void finish_moment(KERNEL_ARGUMENT(MomentsOp) op, Moment moment, const float *sums) {
    float sum = 0;
    for (int64_t row = threadIdx.x; row < op.x.rows; row += WARP)
        sum += sums[row];
    sum = sum_over_lanes(sum, WARP);
    if (threadIdx.x == 0)
        write_one(op.out, 0, moment == SQUARES ? DEVIATION : MEAN, moment_from_sum(&op, moment, sum));
}

static void run(Gpu *gpu, const MomentsOp *op) {
    float *sums = (float *)take_scratch(gpu, op->x.rows * sizeof(float));
    for (int moment = VALUES; moment <= SQUARES; moment++) {
        LAUNCH_KERNEL(gpu, sum_rows, blocks_of(divide_up(op->x.rows, WARPS)), WARPS * WARP, 0, *op, (Moment)moment,
                      sums);
        LAUNCH_KERNEL(gpu, finish_moment, blocks_of(1), WARP, 0, *op, (Moment)moment, sums);
    }
}

RUNG(MOMENTS, moments, 1, "warps", PLAIN_CORES, takes_any, run)
