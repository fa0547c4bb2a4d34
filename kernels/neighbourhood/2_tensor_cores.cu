// Neighbourhood attention, rung 2: neighbouring queries share their keys, on tensor cores.
//
// A strip of 16 queries is a patch of 4x4 pixels. Its 11x11 windows together cover 14x14 keys a frame, so it does
// ordinary attention over 14 rows of 16 keys, and each query hides the keys outside its own window. About half of the
// products are wasted, but one instruction does 64 times as many. A warp takes the same patch in two frames, so that
// each fragment of keys is used twice, and a block takes four patches side by side.
//
// A hidden key leaves a query's softmax exactly as it was. So it does not matter which frames are paired, and a result
// does not depend on the range that it is computed with.
#include "kernels/attention/warp_softmax.cuh"
#include "kernels/neighbourhood/window.h"

// ---- Which keys a block's queries see. Places count from the corner of the box of keys that all their windows cover

enum { PATCH = 4, FRAMES = 2, WARPS = 4, THREADS = WARPS * WARP };

typedef struct {
    Grid first_query, corner;
    int frames, height, width;
    int first_line; // the corner's row, counted through all the frames of the ring
    int64_t first_column;
} Box;

// A block can overhang the clip. Its spare queries stand in for the nearest real one, and are not stored.
static __device__ __forceinline__ Grid nearest_query(const NeighbourhoodOp *op, Grid pixel) {
    for (int axis = 0; axis < AXES; axis++)
        pixel.axis[axis] = smaller(pixel.axis[axis], op->q.grid.axis[axis] - 1);
    return pixel;
}

static inline Grid blocks_for(const NeighbourhoodOp *op) {
    Grid grid = op->q.grid;
    return {{divide_up(grid.frames, FRAMES) * op->heads, divide_up(grid.height, PATCH),
             divide_up(grid.width, WARPS * PATCH)}};
}

static __device__ __forceinline__ Box find_box(const NeighbourhoodOp *op, int head_size) {
    Grid block = pixel_at(blocks_for(op), blockIdx.x);
    Grid first = {{block.frames / op->heads * FRAMES, block.height * PATCH, block.width * WARPS * PATCH}};
    Grid corner = window_of(op, first).first;
    Window last = window_of(op, nearest_query(op, moved(first, {{FRAMES - 1, PATCH - 1, WARPS * PATCH - 1}})));
    Grid end = moved(last.first, last.size);
    return {first,
            corner,
            (int)(end.frames - corner.frames),
            (int)(end.height - corner.height),
            (int)(end.width - corner.width),
            (int)(corner.frames % op->k.grid.frames * op->k.grid.height + corner.height),
            block.frames % op->heads * head_size};
}

// The pixel of one of this lane's rows.
static __device__ __forceinline__ Grid own_query(const Box *box, int frame, int half) {
    int row = fragment_row(half);
    return moved(box->first_query, {{frame, row / PATCH, threadIdx.x / WARP * PATCH + row % PATCH}});
}

// Where the windows of this lane's four queries start. All four are in one column of pixels.
typedef struct {
    int frame[FRAMES], row[2];
    unsigned frames, height;
    int warp_column; // the first that any lane of the warp sees
    float bias[4];   // for the lane's keys in each row: 0, or -INFINITY for a column outside the windows
} Sight;

static __device__ __forceinline__ Sight find_sight(const NeighbourhoodOp *op, const Box *box) {
    Sight sight;
    int column;
    unsigned width;
#pragma unroll
    for (int i = 0; i < 2; i++) {
        Window window = window_of(op, nearest_query(op, own_query(box, i, i)));
        sight.frame[i] = (int)(window.first.frames - box->corner.frames);
        sight.row[i] = (int)(window.first.height - box->corner.height);
        column = (int)(window.first.width - box->corner.width);
        sight.frames = window.size.frames, sight.height = window.size.height, width = window.size.width;
    }
    sight.warp_column = __shfl_sync(ALL_LANES, column, 0);
#pragma unroll
    for (int i = 0; i < 4; i++)
        sight.bias[i] = (unsigned)(sight.warp_column + fragment_column(i / 2, i % 2) - column) < width ? 0 : -INFINITY;
    return sight;
}

// ---- One step: two rows of keys in one frame

enum { WARP_KEYS = 16, BLOCK_KEYS = 32, WIDEST_WINDOW = WARP_KEYS - PATCH + 1 }; // along a row
enum { STEP_ROWS = 2, STEP_KEYS = STEP_ROWS * BLOCK_KEYS };                      // what one step holds in shared memory

typedef float StepScores[FRAMES][STEP_ROWS * WARP_KEYS / 8][4];

typedef struct {
    int frame, row;
    int line; // the same row, counted through all the frames of the ring
} Step;

static __device__ __forceinline__ Step step_after(const Box *box, Grid ring, Step step) {
    if (step.row + STEP_ROWS < box->height)
        return {step.frame, step.row + STEP_ROWS, step.line + STEP_ROWS};
    int line = step.line - step.row + (int)ring.height, lines = (int)(ring.frames * ring.height);
    return {step.frame + 1, 0, line < lines ? line : line - lines};
}

// This thread's share of copying k or v. What does not change from step to step is worked out once, or the
// addresses would take more instructions than the products.
template <int HEAD> struct Fetcher {
    static const int KEYS_AT_ONCE = THREADS * CHUNK / HEAD, TURNS = BLOCK_KEYS / KEYS_AT_ONCE;
    const uint16_t *from[TURNS]; // in the first row of the ring's first frame
    bool exists[TURNS];

    // If x lacks a margin of `missing` columns, its edge stands in.
    __device__ Fetcher(Tensor x, int64_t missing, const Box *box) {
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            int across = turn * KEYS_AT_ONCE + threadIdx.x * CHUNK / HEAD;
            int64_t pixel = clamped(box->corner.width + across - missing, 0, x.grid.width - 1);
            from[turn] = (const uint16_t *)x.data + pixel * x.stride + box->first_column + threadIdx.x * CHUNK % HEAD;
            exists[turn] = across < box->width;
        }
    }

    // Starts to copy a step's part. Outside the box it writes zeros: the ring may hold anything there.
    __device__ void start(SwizzledTile<HEAD> tile, Tensor x, const Box *box, Step step) const {
        int64_t pitch = x.grid.width * x.stride;
#pragma unroll
        for (int i = 0; i < STEP_ROWS * TURNS; i++)
            cp_async(tile.from_row(i * KEYS_AT_ONCE).at(threadIdx.x * CHUNK / HEAD, threadIdx.x * CHUNK % HEAD),
                     from[i % TURNS] + (step.line + i / TURNS) * pitch,
                     exists[i % TURNS] && step.row + i / TURNS < box->height);
    }
};

// A warp's 16 keys from each row of a step, as if they were a tile.
template <int HEAD> struct WarpKeys {
    SwizzledTile<HEAD> tile;
    unsigned first;
    __device__ uint16_t *at(unsigned key, unsigned column) const {
        return tile.at(first + key, column);
    }
    __device__ WarpKeys from_row(int key) const {
        return {tile.from_row(key / WARP_KEYS * BLOCK_KEYS), first};
    }
};

// ---- From products to weights

// A row's "maximum" is raised only when a score passes it by this much. Weights then reach 256, which does no harm, and
// after the first steps hardly any output has to be scaled down.
#define SLACK 8.0f

// Of the lane's four keys in one row of keys, for one of its queries.
#define SCORE(frame, half, down, i) scores[frame][(down)*2 + (i) / 2][(half)*2 + (i) % 2]

// Keys in the wrong column are hidden by their bias. Those in the wrong row or frame are hidden four at a time.
template <int HEAD>
static __device__ __forceinline__ void weigh_step(WarpSoftmax<FRAMES, HEAD> *softmax, StepScores &scores,
                                                  const Sight *sight, Step step, float scale) {
    auto sees_row = [&](int frame, int half, int down) { // an unsigned difference tests both ends of a range at once
        return ((unsigned)(step.frame - sight->frame[frame]) < sight->frames) &
               ((unsigned)(step.row + down - sight->row[half]) < sight->height);
    };
    float highest[FRAMES][2];
    bool rises = false;
#pragma unroll
    for (int row = 0; row < 2 * FRAMES; row++) {
        int frame = row / 2, half = row % 2;
        highest[frame][half] = -INFINITY;
#pragma unroll
        for (int down = 0; down < STEP_ROWS; down++) {
            float best = highest[frame][half];
#pragma unroll
            for (int i = 0; i < 4; i++)
                best =
                    fmaxf(best, SCORE(frame, half, down, i) = fmaf(SCORE(frame, half, down, i), scale, sight->bias[i]));
            highest[frame][half] = sees_row(frame, half, down) ? best : highest[frame][half];
        }
        rises |= highest[frame][half] > softmax->maximum[frame][half] + SLACK;
    }

    if (__any_sync(ALL_LANES, rises))
#pragma unroll
        for (int row = 0; row < 2 * FRAMES; row++) {
            float &maximum = softmax->maximum[row / 2][row % 2],
                  raised = maximum_of_four_lanes(highest[row / 2][row % 2]);
            raised = raised > maximum + SLACK ? raised : maximum;
            scale_down(softmax, row / 2, row % 2, power_of_two(maximum - raised));
            maximum = raised;
        }

#pragma unroll
    for (int part = 0; part < 2 * FRAMES * STEP_ROWS; part++) {
        int frame = part / STEP_ROWS / 2, half = part / STEP_ROWS % 2, down = part % STEP_ROWS;
        float maximum = sees_row(frame, half, down) ? softmax->maximum[frame][half] : INFINITY;
#pragma unroll
        for (int i = 0; i < 4; i++)
            SCORE(frame, half, down, i) = power_of_two(SCORE(frame, half, down, i) - maximum);
    }
}

// ---- The kernel

// The queries are read once, so they go straight into fragments.
template <int HEAD>
static __device__ __forceinline__ void load_queries(uint32_t (&queries)[HEAD / 16][FRAMES][4],
                                                    const NeighbourhoodOp *op, const Box *box) {
#pragma unroll
    for (int row = 0; row < 2 * FRAMES; row++) {
        int64_t query = row_at(op->q.grid, nearest_query(op, own_query(box, row / 2, row % 2)));
        const uint16_t *from = (const uint16_t *)op->q.data + query * op->q.stride + box->first_column;
#pragma unroll
        for (int block = 0; block < HEAD / 8; block++)
            queries[block / 2][row / 2][block % 2 * 2 + row % 2] = *(const uint32_t *)&from[fragment_column(block, 0)];
    }
}

template <int HEAD>
static __device__ __forceinline__ void store_output(const WarpSoftmax<FRAMES, HEAD> *softmax, Tensor out,
                                                    const Box *box) {
#pragma unroll
    for (int row = 0; row < 2 * FRAMES; row++) {
        Grid pixel = own_query(box, row / 2, row % 2);
        if (pixel.frames < out.grid.frames && pixel.height < out.grid.height && pixel.width < out.grid.width)
            finish_row(softmax, row / 2, row % 2,
                       (uint16_t *)out.data + row_at(out.grid, pixel) * out.stride + box->first_column);
    }
}

// Shared memory holds two steps, each as its keys and then its values. One is filled while the other is used.
template <int HEAD> static __device__ __forceinline__ SwizzledTile<HEAD> tile_of(int buffer, bool values) {
    return {(uint16_t *)shared_memory() + (2 * buffer + values) * STEP_KEYS * HEAD};
}

template <int HEAD>
static __global__ void __launch_bounds__(THREADS, 2) attend_by_patches(KERNEL_ARGUMENT(NeighbourhoodOp) op) {
    Box box = find_box(&op, HEAD);
    Fetcher<HEAD> of_keys(op.k, 0, &box), of_values(op.v, (op.k.grid.width - op.v.grid.width) / 2, &box);
    auto fetch = [&](Step step, int buffer) {
        of_keys.start(tile_of<HEAD>(buffer, false), op.k, &box, step);
        of_values.start(tile_of<HEAD>(buffer, true), op.v, &box, step);
        cp_async_commit();
    };
    Step step = {0, 0, box.first_line};
    fetch(step, 0);
    Sight sight = find_sight(&op, &box);
    bool has_queries = box.first_query.width + warp_number() * PATCH < op.q.grid.width;
    uint32_t queries[HEAD / 16][FRAMES][4];
    load_queries<HEAD>(queries, &op, &box);

    WarpSoftmax<FRAMES, HEAD> softmax;
    start_rows(&softmax);
    Step next = step;
    for (int buffer = 0; step.frame < box.frames; step = next, buffer ^= 1) {
        next = step_after(&box, op.k.grid, step);
        cp_async_wait<0>();
        __syncthreads();
        if (next.frame < box.frames)
            fetch(next, buffer ^ 1);
        if (!has_queries)
            continue;

        WarpKeys<HEAD> keys = {tile_of<HEAD>(buffer, false), (unsigned)sight.warp_column};
        StepScores scores = {};
#pragma unroll
        for (int depth = 0; depth < HEAD; depth += 16)
            multiply_by_rows(scores, queries[depth / 16], keys, depth);
        weigh_step(&softmax, scores, &sight, step, op.scale * LOG2_E);
        mix_in(&softmax, scores, WarpKeys<HEAD>{tile_of<HEAD>(buffer, true), keys.first});
    }
    store_output(&softmax, op.out, &box);
}

static const char *declines(const Gpu *gpu, const NeighbourhoodOp *op) {
    if (op->q.columns != 32 * op->heads && op->q.columns != 64 * op->heads)
        return "a head size other than 32 or 64";
    if (smaller(op->window.width, op->k.grid.width) > WIDEST_WINDOW)
        return "a window over 13 pixels wide";
    if (op->k.grid.frames * op->k.grid.height > INT32_MAX / 2)
        return "too many rows of pixels";
    return unfit_operands(op->out, op->q, op->k, op->v);
}

static void run(Gpu *gpu, const NeighbourhoodOp *op) {
    int64_t head_size = op->q.columns / op->heads, shared_bytes = 4 * STEP_KEYS * head_size * sizeof(uint16_t);
    LAUNCH_KERNEL(gpu, head_size == 32 ? attend_by_patches<32> : attend_by_patches<64>,
                  blocks_of(grid_volume(blocks_for(op))), THREADS, shared_bytes, *op);
}

RUNG(NEIGHBOURHOOD, neighbourhood, 2, "tensor-cores", TENSOR_CORES, declines, run)
