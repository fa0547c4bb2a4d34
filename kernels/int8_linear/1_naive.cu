// The 8-bit product, rung 1: a thread for each output, running the reference's loop. It takes any layout.
#include "kernels/shared/runs.cuh"

#include "kernels/int8_linear/formulas.h"

static __global__ void dot_products(KERNEL_ARGUMENT(Int8LinearOp) op) {
    auto [m, n] = spot_in(op.out.columns, 1);
    if (m < op.out.rows)
        write_one(op.out, m, n, int8_linear_element(&op, m, n));
}

static void run(Gpu *gpu, const Int8LinearOp *op) {
    LAUNCH_RUNS(gpu, dot_products, op->out.rows, op->out.columns, 1, *op);
}

RUNG(INT8_LINEAR, int8_linear, 1, "naive", PLAIN_CORES, takes_any, run)
