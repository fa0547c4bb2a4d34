// Rotating and quantizing. Rung 1 gives each row to a thread, which runs the reference's loops.
//
// Rung 2 reads a row once and writes it once. The scale depends on the whole rotated row, so a team of threads keeps
// that in its registers. Four lanes share 256 columns: each has four runs of 16, which lie 64 apart. Three of the
// rotation's four passes then mix values that one thread holds, and only the third needs shuffles.
#include "kernels/shared/runs.cuh"

#include "kernels/int8_linear/formulas.h"

static __global__ void row_by_thread(KERNEL_ARGUMENT(RotateQuantizeOp) op) {
    if (thread_number() < op.x.rows)
        rotate_quantize_row(&op, thread_number());
}

static void run_naive(Gpu *gpu, const RotateQuantizeOp *op) {
    LAUNCH_RUNS(gpu, row_by_thread, op->x.rows, 1, 1, *op);
}

enum { RUN = 16, RUNS = 4, HELD = RUNS * RUN, LEAST_THREADS = 128, MOST_THREADS = 512 };

template <int STEP> static __device__ __forceinline__ void mix_in_thread(float (&values)[HELD]) {
#pragma unroll
    for (int i = 0; i < HELD / 4; i++)
        mix_four(values + i / STEP * 4 * STEP + i % STEP, STEP);
}

// mix_four, where each of four neighbouring lanes has one of the values.
static __device__ __forceinline__ void mix_across_lanes(float (&values)[HELD]) {
#pragma unroll
    for (int i = 0; i < HELD; i++) {
        float next = __shfl_xor_sync(ALL_LANES, values[i], 1);
        values[i] = (values[i] + next) + __shfl_xor_sync(ALL_LANES, values[i] - next, 2);
    }
}

// A team of several warps is a whole block.
static __device__ __forceinline__ uint32_t largest_in_team(uint32_t largest, int team) {
    for (int half = min(team, (int)WARP) / 2; half > 0; half /= 2)
        largest = max(largest, __shfl_xor_sync(ALL_LANES, largest, half));
    if (team <= WARP)
        return largest;
    uint32_t *of_warps = (uint32_t *)shared_memory();
    if (threadIdx.x % WARP == 0)
        of_warps[threadIdx.x / WARP] = largest;
    __syncthreads();
    for (int warp = 0; warp < team / WARP; warp++)
        largest = max(largest, of_warps[warp]);
    return largest;
}

static __device__ __forceinline__ uint32_t four_codes(const float *values, QuantizationStep step) {
    return code_of(values[0], step) | code_of(values[1], step) << 8 | code_of(values[2], step) << 16 |
           (uint32_t)code_of(values[3], step) << 24;
}

// A thread with no row, or past the end of one, holds zeros. It stays, because a shuffle needs the whole warp.
template <Dtype TYPE>
static __global__ void __launch_bounds__(MOST_THREADS) row_by_team(KERNEL_ARGUMENT(RotateQuantizeOp) op, int team) {
    int64_t row = (int64_t)blockIdx.x * (blockDim.x / team) + threadIdx.x / team;
    int member = threadIdx.x % team, first = member / 4 * MAX_ROTATION + member % 4 * RUN;
    int end = row < op.x.rows ? (int)op.x.columns : 0;
    Tensor x = op.x;
    x.dtype = TYPE; // a constant, so that the other type's code is dropped

    Run<WIDE> stored[HELD / WIDE];
#pragma unroll
    for (int i = 0; i < HELD; i += WIDE) {
        int column = first + i / RUN * HELD + i % RUN;
        stored[i / WIDE] = column < end ? read_run<WIDE>(x, row, column) : Run<WIDE>{{0}, TYPE == BF16};
    }
    float values[HELD];
#pragma unroll
    for (int i = 0; i < HELD; i++)
        values[i] = stored[i / WIDE][i % WIDE];

    if (op.group >= 4)
        mix_in_thread<1>(values);
    if (op.group >= 16)
        mix_in_thread<4>(values);
    if (op.group >= 64)
        mix_across_lanes(values);
    if (op.group >= 256)
        mix_in_thread<RUN>(values);

    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < HELD; i++)
        largest = larger_magnitude(largest, values[i]);
    QuantizationStep step = step_of(largest_in_team(largest, team), op.group);
    if (member == 0 && end > 0)
        ((float *)op.scales.data)[row * op.scales.stride] = step.scale;

    uint8_t *codes = (uint8_t *)op.codes.data + row * op.codes.stride + first;
#pragma unroll
    for (int run = 0; run < RUNS; run++) {
        const float *own = values + run * RUN;
        if (first + run * HELD < end)
            *(uint4 *)(codes + run * HELD) = make_uint4(four_codes(own, step), four_codes(own + 4, step),
                                                        four_codes(own + 8, step), four_codes(own + 12, step));
    }
}

static const char *unfit_for_teams(const Gpu *gpu, const RotateQuantizeOp *op) {
    if (op->x.columns > MOST_THREADS * HELD)
        return "a row that does not fit the registers";
    return op->x.columns % RUN ? "rows not in 16-byte pieces" : not_wide(op->x, op->codes);
}

static void run_teams(Gpu *gpu, const RotateQuantizeOp *op) {
    int team = 4;
    while (team * HELD < op->x.columns)
        team *= 2;
    int threads = team > WARP ? team : LEAST_THREADS;
    LAUNCH_KERNEL(gpu, op->x.dtype == BF16 ? row_by_team<BF16> : row_by_team<F32>,
                  blocks_of(divide_up(op->x.rows, threads / team)), threads, MOST_THREADS / WARP * sizeof(uint32_t),
                  *op, team);
}

RUNG(ROTATE_QUANTIZE, rotate_quantize, 1, "naive", PLAIN_CORES, takes_any, run_naive)
RUNG(ROTATE_QUANTIZE, rotate_quantize, 2, "one-pass", PLAIN_CORES, unfit_for_teams, run_teams)
