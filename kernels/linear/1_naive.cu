// The linear layer, rung 1: a thread for each output, running the reference's loop.
//
// Every multiply-add takes two loads, so this runs at the speed of the caches, far below that of the arithmetic. It is
// here as the baseline for cuBLAS.
#include "kernels/shared/runs.cuh"

static __global__ void dot_products(KERNEL_ARGUMENT(LinearOp) op) {
    auto [m, n] = spot_in(op.out.columns, 1);
    if (m >= op.out.rows)
        return;
    float sum = 0;
    for (int64_t k = 0; k < op.x.columns; k++)
        sum = fmaf(read_one(op.x, m, k), read_one(op.weight, n, k), sum);
    write_one(op.out, m, n, present(op.bias) ? sum + read_one(op.bias, 0, n) : sum);
}

static void run(Gpu *gpu, const LinearOp *op) {
    LAUNCH_RUNS(gpu, dot_products, op->out.rows, op->out.columns, 1, *op);
}

RUNG(LINEAR, linear, 1, "naive", PLAIN_CORES, takes_any, run)
