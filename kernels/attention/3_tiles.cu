// Attention, rung 3: a block of threads takes 64 queries through the keys together. It copies each tile of k and v into
// shared memory once, where every number serves 64 queries, and both steps become small matrix products.
//
// This is the rung for f32, for cards without bf16 tensor cores, and for any head size or alignment. Every sum runs in
// the definition's order, so it gives the reference's bytes.
#include "kernels/attention/float_tiles.cuh"
#include "kernels/attention/heads.cuh"

static_assert((int)SIDE == KEY_TILE, "a tile of the softmax is one tile in shared memory");

// A block computes a slice of the output's columns. A head that is wider takes several, which each compute the scores.
enum { SLICE_TILES = 2, SLICE = SLICE_TILES * SIDE };

typedef struct {
    FloatTile left;  // q, and then the scores and weights as [key][query]
    FloatTile right; // k, and then v
    float maximum[SIDE], sum[SIDE], correction[SIDE];
} Shared;

typedef struct {
    Head head;
    int64_t first_query, first_column;
    Shared *shared;
    Patch output[SLICE_TILES];
} Block;

static __device__ __forceinline__ bool patch_is_inside(const Block *block, int64_t first_column, int64_t columns) {
    return block->first_query + patch_row() < block->head.q.rows && first_column + patch_column() < columns;
}

static __device__ __forceinline__ void compute_scores(const AttentionOp *op, const Block *block, int64_t first_key) {
    const Head *head = &block->head;
    Shared *shared = block->shared;
    Patch products = {};
    for (int64_t depth = 0; depth < head->q.columns; depth += SIDE) {
        load_tile(shared->left, TRANSPOSED, head->q, block->first_query, depth);
        load_tile(shared->right, TRANSPOSED, head->k, first_key, depth);
        __syncthreads();
        if (patch_is_inside(block, first_key, head->k.rows))
            multiply_tiles(products, shared->left, shared->right, part_inside(depth, head->q.columns));
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < PATCH * PATCH; i++) {
        int row = patch_row() + i / PATCH, column = patch_column() + i % PATCH;
        int64_t query = block->first_query + row, key = first_key + column;
        bool seen = query < head->q.rows && key < head->k.rows && sees(op, query, key);
        shared->left[column][row] = seen ? score_of(op, head, query, key, products[i / PATCH][i % PATCH]) : -INFINITY;
    }
    __syncthreads();
}

// The first half of softmax_step, for one query.
static __device__ __forceinline__ void weigh_keys(Shared *shared, int row, int keys) {
    float maximum = shared->maximum[row];
    for (int key = 0; key < keys; key++)
        maximum = fmaxf(maximum, shared->left[key][row]);
    float correction = exponential(shared->maximum[row] - maximum), sum = shared->sum[row] * correction;
    for (int key = 0; key < keys; key++)
        sum += shared->left[key][row] = exponential(shared->left[key][row] - maximum);
    shared->maximum[row] = maximum;
    shared->sum[row] = sum;
    shared->correction[row] = correction;
}

static __device__ __forceinline__ void add_values(Block *block, int64_t first_key, int keys) {
    Shared *shared = block->shared;
#pragma unroll
    for (int tile = 0; tile < SLICE_TILES; tile++) {
        int64_t first_column = block->first_column + tile * SIDE;
        if (first_column >= block->head.v.columns)
            break;
        load_tile(shared->right, AS_STORED, block->head.v, first_key, first_column);
        __syncthreads();
        if (patch_is_inside(block, first_column, block->head.v.columns)) {
#pragma unroll
            for (int i = 0; i < PATCH * PATCH; i++)
                block->output[tile][i / PATCH][i % PATCH] *= shared->correction[patch_row() + i / PATCH];
            multiply_tiles(block->output[tile], shared->left, shared->right, keys);
        }
        __syncthreads();
    }
}

// Between two tiles, all that a query has is its maximum, its sum and its row of `output`.
static __device__ __forceinline__ void attend_to_keys(const AttentionOp *op, Block *block, KeyRange range) {
    for (int64_t first_key = range.first; first_key < range.end; first_key += KEY_TILE) {
        int keys = part_inside(first_key, range.end);
        compute_scores(op, block, first_key);
        if (threadIdx.x < SIDE)
            weigh_keys(block->shared, threadIdx.x, keys);
        add_values(block, first_key, keys);
    }
}

typedef enum { RESUME, SUSPEND, FINISH } Move;

// Takes the block's output from the state, or puts it there, or writes the result.
static __device__ __forceinline__ void move_output(Block *block, Move move) {
    const Head *head = &block->head;
#pragma unroll
    for (int tile = 0; tile < SLICE_TILES; tile++)
#pragma unroll
        for (int i = 0; i < PATCH * PATCH; i++) {
            int row = patch_row() + i / PATCH;
            int64_t query = block->first_query + row;
            int64_t column = block->first_column + tile * SIDE + patch_column() + i % PATCH;
            float *output = &block->output[tile][i / PATCH][i % PATCH];
            if (query >= head->out.rows || column >= head->out.columns)
                continue;
            if (move == RESUME)
                *output = state_of(head->state, query)[column];
            else if (move == SUSPEND)
                state_of(head->state, query)[column] = *output;
            else
                write_one(head->out, query, column, softmax_result(*output, block->shared->sum[row]));
        }
}

static __global__ void __launch_bounds__(TILE_THREADS, 2) attend_by_tiles(KERNEL_ARGUMENT(Attention) all) {
    int64_t tiles = divide_up(all.shape.queries, SIDE);
    Block block = {find_head(&all, blockIdx.x / tiles), blockIdx.x % tiles * SIDE, blockIdx.y * SLICE,
                   (Shared *)shared_memory()};
    // Each slice keeps a maximum and a sum of its own in the state, so that no block overwrites what another is to
    // read.
    bool has_row = threadIdx.x < SIDE && block.first_query + threadIdx.x < all.shape.queries;
    float *kept = state_of(block.head.state, block.first_query + threadIdx.x) + all.shape.head_size + 2 * blockIdx.y;
    if (threadIdx.x < SIDE) {
        block.shared->maximum[threadIdx.x] = all.part.resumes && has_row ? kept[0] : NO_MAXIMUM;
        block.shared->sum[threadIdx.x] = all.part.resumes && has_row ? kept[1] : 0;
    }
    if (all.part.resumes)
        move_output(&block, RESUME);
    __syncthreads();
    attend_to_keys(&all.op, &block, keys_to_visit(&all, block.first_query, SIDE));
    move_output(&block, all.part.suspends ? SUSPEND : FINISH);
    if (all.part.suspends && has_row) {
        kept[0] = block.shared->maximum[threadIdx.x];
        kept[1] = block.shared->sum[threadIdx.x];
    }
}

static const char *declines(const Gpu *gpu, const AttentionOp *op) {
    bool fits = !present(op->state) || attention_shape(op).head_size <= SLICE * STATE_EXTRA / 2;
    return fits ? NULL : "a part of the keys, with heads of over 512";
}

static void run(Gpu *gpu, const AttentionOp *op) {
    Attention all = with_shape(op);
    dim3 blocks = blocks_of(op->heads * divide_up(all.shape.queries, SIDE), divide_up(all.shape.head_size, SLICE));
    LAUNCH_KERNEL(gpu, attend_by_tiles, blocks, TILE_THREADS, sizeof(Shared), all);
}

RUNG(ATTENTION, attention, 3, "tiles", PLAIN_CORES, declines, run)
