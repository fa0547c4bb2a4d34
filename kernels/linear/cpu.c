// The linear layer as a packed matrix product. A strip of x is widened just before it is used and stays in the
// first-level cache, while the slab's packed weights stream past it from the second.
#include "kernels/linear/panels.h"

// ---- Packing panels, and the innermost loop of every heavy op

enum { QUAD_BYTES = 4 * sizeof(float) };

// Packs LANES rows as far as whole quads reach, and returns that depth.
FORMULA int64_t pack_vectors(float *panel, int64_t stride, const char *from, Dtype dtype, int64_t row_bytes,
                             int64_t depth) {
    int64_t step = QUAD_BYTES / dtype_bytes(dtype), k = 0;
    for (; k + step <= depth; k += step, from += QUAD_BYTES) {
        Vector words[4];
        load_transposed(words, from, row_bytes);
        UNROLLED
        for (int i = 0; i < 4; i++)
            if (dtype == F32) {
                store_vector(panel + (k + i) * stride, words[i]);
            } else { // a word is two bf16, and each is the upper half of its float
                store_vector(panel + (k + 2 * i) * stride, (Vector)((VectorBits)words[i] << 16));
                store_vector(panel + (k + 2 * i + 1) * stride, (Vector)((VectorBits)words[i] & 0xffff0000U));
            }
    }
    return k;
}

void pack_panel(float *panel, const Tensor *x, int64_t row, int64_t column, int64_t depth) {
    int64_t row_bytes = x->stride * dtype_bytes(x->dtype);
    for (int64_t lane = 0; lane < PANEL; lane += LANES) {
        int64_t rows = smaller(x->rows - row - lane, LANES), k = 0;
        if (rows == LANES) {
            const char *from = address_of(*x, row + lane, column);
            k = x->dtype == F32 ? pack_vectors(panel + lane, PANEL, from, F32, row_bytes, depth)
                                : pack_vectors(panel + lane, PANEL, from, BF16, row_bytes, depth);
        }
        for (; k < depth; k++) {
            store_vector(panel + k * PANEL + lane, (Vector){0});
            for (int64_t n = 0; n < rows; n++)
                panel[k * PANEL + lane + n] = element(*x, row + lane + n, column + k);
        }
    }
}

void turn_on_side(float *to, int64_t stride, const void *from, Dtype dtype, int64_t depth) {
    if (dtype == F32)
        pack_vectors(to, stride, from, F32, depth * dtype_bytes(F32), depth);
    else
        pack_vectors(to, stride, from, BF16, depth * dtype_bytes(BF16), depth);
}

typedef struct {
    float *sums;
    Start start;
    const Left *left;
    const float *panels;
    int64_t count;
} Product;

// A strip of rows times each panel. The strip's sums stay in registers from the first k to the last, so each value that
// is loaded feeds several multiply-adds. `rows` and `tabled` are constants wherever this is inlined.
FORMULA void multiply_strip(const Product *product, int64_t first, int rows, bool tabled) {
    const Left left = *product->left;
    const float *left_rows[STRIP_ROWS], *right = product->panels;
    int64_t stride = product->count * PANEL;
    UNROLLED
    for (int m = 0; m < rows; m++)
        left_rows[m] = left.values + (tabled ? left.row_offsets[first + m] : (first + m) * left.row_step);

    for (int64_t column = 0; column < stride; column += PANEL) {
        float *sums = product->sums + first * stride + column;
        fetch_row(left.soon);
        fetch_row(left.later);
        Vector low[STRIP_ROWS], high[STRIP_ROWS];
        UNROLLED
        for (int m = 0; m < rows; m++) {
            low[m] = product->start == FROM_SUMS ? load_vector(sums + m * stride) : (Vector){0};
            high[m] = product->start == FROM_SUMS ? load_vector(sums + m * stride + LANES) : (Vector){0};
        }
#pragma GCC unroll 2
        for (int64_t k = 0; k < left.depth; k++, right += PANEL) {
            int64_t offset = tabled ? left.depth_offsets[k] : k * left.depth_step;
            Vector right_low = load_vector(right), right_high = load_vector(right + LANES);
            UNROLLED
            for (int m = 0; m < rows; m++) {
                low[m] = fused(left_rows[m][offset], right_low, low[m]);
                high[m] = fused(left_rows[m][offset], right_high, high[m]);
            }
        }
        UNROLLED
        for (int m = 0; m < rows; m++) {
            store_vector(sums + m * stride, low[m]);
            store_vector(sums + m * stride + LANES, high[m]);
        }
    }
}

// Whole strips, and then what is left in strips of 4, 2 and 1.
FORMULA void multiply_strips(const Product *product, bool tabled) {
    int64_t row = 0, rows = product->left->rows;
    for (; next_strip(rows - row) == STRIP_ROWS; row += STRIP_ROWS)
        multiply_strip(product, row, STRIP_ROWS, tabled);
    for (; row + 4 <= rows; row += 4)
        multiply_strip(product, row, 4, tabled);
    int64_t rest = rows - row;
    if (rest & 2)
        multiply_strip(product, row, 2, tabled);
    if (rest & 1)
        multiply_strip(product, rows - 1, 1, tabled);
}

void multiply_panels(float *sums, Start start, const Left *left, const float *panels, int64_t count) {
    Product product = {sums, start, left, panels, count};
    if (left->row_offsets)
        multiply_strips(&product, true);
    else
        multiply_strips(&product, false);
}

// ---- The layer

typedef struct {
    const LinearOp *op;
    int64_t rows, width, depth; // of a full task, and of its stretches of k
    int64_t slabs;
    int64_t kept_rows; // of sums. If one stretch covers k, none outlives its strip
} Plan;

static void run_task(const void *context, int64_t task, float *scratch) {
    const Plan *plan = context;
    const LinearOp *op = plan->op;
    int64_t first = task / plan->slabs * plan->rows, rows = smaller(plan->rows, op->out.rows - first);
    Slab slab = slab_at(scratch, &op->weight, &op->bias, task % plan->slabs * plan->width, plan->width, plan->depth);
    float *strip = scratch + slab_floats(plan->width, plan->kept_rows, plan->depth);

    for (int64_t k = 0; k < op->x.columns; k += plan->depth) {
        int64_t depth = smaller(plan->depth, op->x.columns - k);
        pack_slab(&slab, &op->weight, k, depth);
        int64_t next_k = k + depth, next_depth = smaller(depth, op->x.columns - next_k);
        Upcoming weights = upcoming(&op->weight, slab.first, slab.channels, next_k, next_depth);
        for (int64_t m = 0, next; m < rows; m = next) {
            next = m + next_strip(rows - m);
            int64_t kept = plan->kept_rows < rows ? 0 : m;
            Upcoming inputs = upcoming(&op->x, first + next, smaller(STRIP_ROWS, rows - next), k, depth);
            Left left = {strip,           next - m,         depth, .row_step = depth, .depth_step = 1,
                         .soon = &inputs, .later = &weights};
            load_block(strip, &op->x, (Block){first + m, left.rows, k, depth});
            multiply_panels(slab_row(&slab, kept), k ? FROM_SUMS : FROM_ZERO, &left, slab.packed, slab.panels);
            if (next_depth == 0)
                store_slab_rows(&slab, kept, left.rows, &op->out, first + m);
        }
    }
}

void TUNED(linear)(const LinearOp *op, Workers *workers) {
    int64_t rows = op->out.rows, channels = op->out.columns;
    int64_t work = (rows + STRIP_ROWS) * channels * op->x.columns; // packing costs about a strip
    Plan plan = {.op = op, .depth = smaller(op->x.columns, STRETCH)};
    int threads = threads_for(workers, work);
    // Threads that share out the rows each pack all the weights. In a narrow layer that costs less than sharing out the
    // channels would, since the ops before and after go by rows too, and the rows then stay in one core's cache.
    int64_t row_tasks = round_up(divide_up(rows, TASK_ROWS), channels <= 512 && rows >= 24 * threads ? threads : 1);
    plan.rows = round_up(divide_up(rows, row_tasks), STRIP_ROWS);
    plan.kept_rows = plan.depth == op->x.columns ? STRIP_ROWS : plan.rows;
    row_tasks = divide_up(rows, plan.rows);
    plan.width = slab_width(channels, plan.depth, row_tasks, threads);
    plan.slabs = divide_up(channels, plan.width);
    int64_t floats = slab_floats(plan.width, plan.kept_rows, plan.depth) + STRIP_ROWS * plan.depth;
    run_tasks(workers, (Tasks){run_task, &plan, row_tasks * plan.slabs, work, floats});
}
