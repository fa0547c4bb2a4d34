// The element-by-element ops, a block at a time.
#include "kernels/elementwise/formulas.h"
#include "kernels/simd/blocks.h"
#include "kernels/simd/halves.h"

// Inlined with a constant function, so that the loop holds no switch.
FORMULA void map_values(MapFunction function, float *x, int64_t count, float a, float b) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        x[i] = mapped(function, x[i], a, b);
}

static void map_block(const void *context, Block block, float *const buffers[]) {
    const MapOp *op = context;
    float *x = load_block(buffers[0], &op->x, block);
    int64_t count = block_elements(block);
    switch (op->function) {
    case MAP_SILU: map_values(MAP_SILU, x, count, op->a, op->b); break;
    case MAP_GELU: map_values(MAP_GELU, x, count, op->a, op->b); break;
    case MAP_TWICE_SIGMOID: map_values(MAP_TWICE_SIGMOID, x, count, op->a, op->b); break;
    case MAP_AFFINE: map_values(MAP_AFFINE, x, count, op->a, op->b); break;
    case MAP_CLAMP: map_values(MAP_CLAMP, x, count, op->a, op->b); break;
    case MAP_LOG: map_values(MAP_LOG, x, count, op->a, op->b); break;
    case MAP_LEAKY_RELU: map_values(MAP_LEAKY_RELU, x, count, op->a, op->b); break;
    }
    store_block(&op->out, block, x);
}

void TUNED(map)(const MapOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, map_block, op);
}

FORMULA void combine_values(CombineFunction function, float *x, const float *y, int64_t count) {
    VECTORISED
    for (int64_t i = 0; i < count; i++)
        x[i] = combined(function, x[i], y[i]);
}

static void combine_block(const void *context, Block block, float *const buffers[]) {
    const CombineOp *op = context;
    float *x = load_block(buffers[0], &op->x, block);
    const float *y = load_spread(buffers[1], &op->y, block, op->x.columns / op->y.columns);
    int64_t count = block_elements(block);
    switch (op->function) {
    case COMBINE_ADD: combine_values(COMBINE_ADD, x, y, count); break;
    case COMBINE_SUBTRACT: combine_values(COMBINE_SUBTRACT, x, y, count); break;
    case COMBINE_MULTIPLY: combine_values(COMBINE_MULTIPLY, x, y, count); break;
    case COMBINE_DIVIDE: combine_values(COMBINE_DIVIDE, x, y, count); break;
    case COMBINE_HYPOT: combine_values(COMBINE_HYPOT, x, y, count); break;
    case COMBINE_MAXIMUM: combine_values(COMBINE_MAXIMUM, x, y, count); break;
    case COMBINE_MINIMUM: combine_values(COMBINE_MINIMUM, x, y, count); break;
    }
    store_block(&op->out, block, x);
}

void TUNED(combine)(const CombineOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, combine_block, op);
}

static void multiply_add_block(const void *context, Block block, float *const buffers[]) {
    const MultiplyAddOp *op = context;
    float *x = load_block(buffers[0], &op->x, block), offset = op->offset;
    const float *factor = load_indexed(buffers[1], &op->factor, block, &op->index);
    const float *addend = load_block(buffers[2], &op->addend, block);
    VECTORISED
    for (int64_t i = 0; i < block_elements(block); i++)
        x[i] = multiplied_and_added(x[i], offset, factor[i], addend[i]);
    store_block(&op->out, block, x);
}

// With so little arithmetic, the trips through the buffers would be most of the time. So the usual case skips them.
static void multiply_add_halves(const void *context, Block block, float *const buffers[]) {
    const MultiplyAddOp *op = context;
    float offset = op->offset;
    for (int64_t m = block.row; m < block.row + block.rows; m++) {
        const char *x = address_of(op->x, m, block.column), *addend = address_of(op->addend, m, block.column);
        const char *factor = address_of(op->factor, indexed(op->index, m), block.column);
        char *out = address_of(op->out, m, block.column);
        for (int64_t at = 0; at < 2 * block.columns; at += 2 * sizeof(Halves)) {
            Vector pair[2];
            UNROLLED
            for (int64_t i = 0, from = at; i < 2; i++, from += sizeof(Halves))
                pair[i] = load_halves(x + from) * (offset + load_halves(factor + from)) + load_halves(addend + from);
            store_halves(out + at, pair[0], pair[1]);
        }
    }
}

void TUNED(multiply_add)(const MultiplyAddOp *op, Workers *workers) {
    bool halves = op->out.dtype == BF16 && op->x.dtype == BF16 && op->factor.dtype == BF16 && op->addend.dtype == BF16;
    for_each_block(workers, &op->out, 1,
                   halves && op->out.columns % PAIR == 0 ? multiply_add_halves : multiply_add_block, op);
}

// FP8 weights are widened straight from the mapped file.
static void widen_block(const void *context, Block block, float *const buffers[]) {
    const WidenFp8Op *op = context;
    float scale = present(op->scale) ? element(op->scale, 0, 0) : 1;
    for (int64_t m = 0; m < block.rows; m++) {
        const uint8_t *codes = address_of(op->codes, block.row + m, block.column);
        float *values = buffers[0] + m * block.columns;
        VECTORISED
        for (int64_t n = 0; n < block.columns; n++)
            values[n] = e4m3_value(codes[n]) * scale;
    }
    store_block(&op->out, block, buffers[0]);
}

void TUNED(widen_fp8)(const WidenFp8Op *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, widen_block, op);
}
