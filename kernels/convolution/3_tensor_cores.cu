// Convolution, rung 3: the same matrix product on tensor cores, with its loads running ahead of its arithmetic.
#include "kernels/convolution/sources.cuh"
#include "kernels/convolution/taps_first.cuh"

// Eight warps, four down the pixels and two across the outputs. A stage holds DEPTH terms of the sum.
enum { THREADS = 8 * WARP, STRIPS = 4, PIXELS = 4 * STRIPS * STRIP, DEPTH = 32, STAGES = 3 };
static_assert(PIXELS == THREADS, "a thread lists the sources of one pixel");

// A stage is a tile of PIXELS rows of x and then OUTPUTS rows of weights. The table of sources follows the last.
static inline int64_t bytes_of_stages(int outputs) {
    return STAGES * (PIXELS + outputs) * DEPTH * (int64_t)sizeof(uint16_t);
}

template <int OUTPUTS> static __device__ __forceinline__ SwizzledTile<DEPTH> stage_of(int step) {
    return {(uint16_t *)shared_memory() + step % STAGES * (PIXELS + OUTPUTS) * DEPTH};
}

// Starts to copy the terms from `depth` on, with zeros for padding and past every edge.
template <int OUTPUTS>
static __device__ __forceinline__ void fetch_stage(SwizzledTile<DEPTH> tile, const ConvolutionOp *op,
                                                   const Source *sources, int64_t first_output, int depth) {
    const int rows_at_once = THREADS * CHUNK / DEPTH;
    unsigned row = threadIdx.x * CHUNK / DEPTH, column = threadIdx.x * CHUNK % DEPTH;
    unsigned taps = grid_volume(op->kernel), channels = op->x.columns, term = depth + column;
    unsigned tap = term / channels, channel = term % channels;
#pragma unroll
    for (int done = 0; done < PIXELS; done += rows_at_once) {
        Source source = tap < taps ? sources[(row + done) * taps + tap] : (Source)ZERO_PIXEL;
        const uint16_t *from = (const uint16_t *)op->x.data + source * op->x.stride + channel;
        cp_async(tile.from_row(done).at(row, column), from, source != ZERO_PIXEL);
    }
#pragma unroll
    for (int done = 0; done < OUTPUTS; done += rows_at_once) {
        int64_t n = first_output + row + done;
        const uint16_t *from = (const uint16_t *)op->weight.data + n * op->weight.stride + term;
        if (row + done < OUTPUTS)
            cp_async(tile.from_row(PIXELS + done).at(row, column), from, n < op->weight.rows && tap < taps);
    }
}

template <int BLOCKS>
static __device__ __forceinline__ void multiply_half(float (&sums)[STRIPS][BLOCKS][4], SwizzledTile<DEPTH> stage,
                                                     int own_pixel, int own_output, int depth) {
    uint32_t strips[STRIPS][4];
    load_strips(strips, stage.from_row(own_pixel), depth);
    multiply_by_rows(sums, strips, stage.from_row(PIXELS + own_output), depth);
}

// op.weight has its taps first. Neighbouring blocks share their pixels, and so find them in the L2 cache.
template <int OUTPUTS>
static __global__ void __launch_bounds__(THREADS, 1) convolve_on_tensor_cores(KERNEL_ARGUMENT(ConvolutionOp) op) {
    int64_t across = divide_up(op.out.columns, OUTPUTS);
    int64_t first_pixel = blockIdx.x / across * PIXELS, first_output = blockIdx.x % across * OUTPUTS;
    int own_pixel = threadIdx.x / WARP % 4 * STRIPS * STRIP, own_output = threadIdx.x / WARP / 4 * (OUTPUTS / 2);
    bool has_work = first_pixel + own_pixel < op.out.rows && first_output + own_output < op.out.columns;

    Source *sources = (Source *)((char *)shared_memory() + bytes_of_stages(OUTPUTS));
    list_sources(sources + threadIdx.x * grid_volume(op.kernel), &op, first_pixel + threadIdx.x);

    // Step s multiplies stage s and fetches stage s + STAGES - 1, so the first steps only fetch. Every step commits a
    // group, even an empty one, and so the group that it needs is always the same number back.
    float sums[STRIPS][OUTPUTS / 16][4] = {};
    int steps = (int)divide_up(op.weight.columns, DEPTH);
    for (int step = 1 - STAGES; step < steps; step++) {
        cp_async_wait<STAGES - 2>();
        __syncthreads();
        if (step >= 0 && has_work)
            multiply_half(sums, stage_of<OUTPUTS>(step), own_pixel, own_output, 0);
        int ahead = step + STAGES - 1; // fetched in the middle, so that the tensor cores have work meanwhile
        if (ahead < steps)
            fetch_stage<OUTPUTS>(stage_of<OUTPUTS>(ahead), &op, sources, first_output, ahead * DEPTH);
        cp_async_commit();
        if (step >= 0 && has_work)
            multiply_half(sums, stage_of<OUTPUTS>(step), own_pixel, own_output, DEPTH / 2);
    }
    store_sums(sums, &op, first_output + own_output,
               [&](int strip, int half) { return first_pixel + own_pixel + strip * STRIP + fragment_row(half); });
}

static int64_t shared_bytes_for(const ConvolutionOp *op, int outputs) {
    return bytes_of_stages(outputs) + table_bytes(op, PIXELS);
}

template <int OUTPUTS> static void launch(Gpu *gpu, const ConvolutionOp *op) {
    dim3 blocks = blocks_of(divide_up(op->out.rows, PIXELS) * divide_up(op->out.columns, OUTPUTS));
    LAUNCH_KERNEL(gpu, convolve_on_tensor_cores<OUTPUTS>, blocks, THREADS, shared_bytes_for(op, OUTPUTS), *op);
}

static void launch_narrowest(Gpu *gpu, const ConvolutionOp *op) {
    if (op->out.columns <= 32)
        launch<32>(gpu, op);
    else if (op->out.columns <= 64)
        launch<64>(gpu, op);
    else
        launch<MOST_OUTPUTS>(gpu, op);
}

static void run(Gpu *gpu, const ConvolutionOp *op) {
    with_taps_first(gpu, op, launch_narrowest);
}

static const char *declines(const Gpu *gpu, const ConvolutionOp *op) {
    return unfit_for_taps_first(op) ?: unfit_for_table(gpu, op, shared_bytes_for(op, MOST_OUTPUTS));
}

RUNG(CONVOLUTION, convolution, 3, "tensor-cores", TENSOR_CORES, declines, run)
