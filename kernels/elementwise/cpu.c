// The element-by-element ops, a block at a time.
#include "kernels/elementwise/formulas.h"
#include "kernels/simd/tuned.h"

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

// ---- Tables of sinusoids, and the rotations that read them

// Pair j is x[j * step] and the value `gap` after it.
FORMULA void rotate(float *x, int64_t pairs, int64_t step, int64_t gap, const float *cosines, const float *sines) {
    VECTORISED
    for (int64_t j = 0; j < pairs; j++) {
        float a = x[j * step], b = x[j * step + gap];
        x[j * step] = rotated_first(a, b, cosines[j], sines[j]);
        x[j * step + gap] = rotated_second(a, b, cosines[j], sines[j]);
    }
}

void turn_pixel(Turn *turn, const Tensor *table, Grid pairs, Grid position, float *x, int64_t columns) {
    int64_t count = table->columns / 2;
    for (int64_t axis = 0, j = 0; axis < AXES; j += pairs.axis[axis++]) {
        if (position.axis[axis] == turn->position.axis[axis]) // as a rule only the column changes
            continue;
        load_block(turn->cosines + j, table, (Block){position.axis[axis], 1, j, pairs.axis[axis]});
        load_block(turn->sines + j, table, (Block){position.axis[axis], 1, count + j, pairs.axis[axis]});
    }
    turn->position = position;
    for (int64_t head = 0; head < columns; head += 2 * count)
        rotate(x + head, count, 2, 1, turn->cosines, turn->sines);
}

// The block lies in the cosines' half of the output.
static void sinusoids_block(const void *context, Block block, float *const buffers[]) {
    const SinusoidsOp *op = context;
    int64_t count = op->frequencies.columns, axes = op->positions.columns;
    const float *frequencies = load_block(buffers[0], &op->frequencies, top_of(block));
    float *angles = buffers[1], *cosines = buffers[2], *sines = angles;
    for (int64_t m = 0; m < block.rows; m++)
        for (int64_t first = 0; first < smaller(axes, block.columns); first++) {
            int64_t axis = axis_of_frequency(block.column + first, count, axes);
            float position = element(op->positions, block.row + m, axis);
            for (int64_t j = first; j < block.columns; j += axes)
                angles[m * block.columns + j] = position * frequencies[j];
        }
    VECTORISED
    for (int64_t i = 0; i < block_elements(block); i++) {
        cosines[i] = cosine(angles[i]);
        sines[i] = sine(angles[i]);
    }
    store_block(&op->out, block, cosines);
    block.column += count;
    store_block(&op->out, block, sines);
}

void TUNED(sinusoids)(const SinusoidsOp *op, Workers *workers) {
    Tensor half = columns_of(op->out, 0, op->frequencies.columns);
    for_each_block(workers, &half, 1, sinusoids_block, op);
}

static void rope_block(const void *context, Block block, float *const buffers[]) {
    const RopeOp *op = context;
    int64_t half = op->head_size / 2;
    bool shared = op->table.columns == op->head_size;
    Block angles = {block.row, block.rows, shared ? 0 : block.column / 2, shared ? half : block.columns / 2};
    float *x = load_block(buffers[0], &op->x, block);
    const float *cosines = load_block(buffers[1], &op->table, angles);
    angles.column += op->table.columns / 2;
    const float *sines = load_block(buffers[2], &op->table, angles);
    for (int64_t m = 0; m < block.rows; m++)
        for (int64_t head = 0; head < block.columns; head += op->head_size) {
            int64_t angle = m * angles.columns + (shared ? 0 : head / 2);
            rotate(x + m * block.columns + head, half, 1, half, cosines + angle, sines + angle);
        }
    store_block(&op->out, block, x);
}

void TUNED(rope)(const RopeOp *op, Workers *workers) {
    for_each_block(workers, &op->out, op->head_size, rope_block, op);
}

static void volume_rope_block(const void *context, Block block, float *const buffers[]) {
    const VolumeRopeOp *op = context;
    float *x = load_block(buffers[0], &op->x, block);
    Turn turn = {buffers[1], buffers[2], {{-1, -1, -1}}};
    for (int64_t m = 0; m < block.rows; m++)
        turn_pixel(&turn, &op->table, op->pairs, moved(op->origin, pixel_at(op->x.grid, block.row + m)),
                   x + m * block.columns, block.columns);
    store_block(&op->out, block, x);
}

void TUNED(volume_rope)(const VolumeRopeOp *op, Workers *workers) {
    for_each_block(workers, &op->out, op->table.columns, volume_rope_block, op);
}

// ---- Moving data. A copy's loops are first merged wherever they can be, so that most copies become long runs

enum { TASK_ELEMENTS = 1 << 14 };

// Starting a run costs more than copying a few elements, so a very short inner loop changes places with a longer one,
// unless that would sweep more than the cache holds.
static CopyOp with_long_runs(CopyOp op) {
    enum { SHORT = 8, LONGEST = 1024 };
    CopyLoop *inner = &op.loops[op.depth - 1];
    for (int i = op.depth - 2; i >= 0 && inner->count < SHORT && op.loops[i].count <= LONGEST; i--)
        if (op.loops[i].count >= SHORT) {
            CopyLoop longer = op.loops[i];
            op.loops[i] = *inner;
            *inner = longer;
        }
    return op;
}

FORMULA void copy_bytes(char *to, const char *from, CopyLoop run, int64_t bytes) {
    for (int64_t i = 0; i < run.count; i++)
        memcpy(to + i * run.out_step * bytes, from + i * run.x_step * bytes, (size_t)bytes);
}

static void copy_run(void *to, Dtype to_dtype, const void *from, Dtype from_dtype, CopyLoop run) {
    bool dense = run.out_step == 1 && run.x_step == 1;
    if (to_dtype == from_dtype) {
        if (dense)
            memmove(to, from, (size_t)(run.count * dtype_bytes(to_dtype)));
        else if (to_dtype == BF16)
            copy_bytes(to, from, run, dtype_bytes(BF16));
        else
            copy_bytes(to, from, run, dtype_bytes(F32));
    } else if (dense && to_dtype == F32) {
        widen(to, from, from_dtype, run.count);
    } else if (dense && (uintptr_t)from % sizeof(float) == 0) {
        narrow(to, to_dtype, from, run.count);
    } else {
        for (int64_t i = 0; i < run.count; i++)
            store_element(to, to_dtype, i * run.out_step, load_element(from, from_dtype, i * run.x_step));
    }
}

// A task is a stretch of the elements in the loops' order. It counts through them as an odometer does.
static void copy_task(const void *context, int64_t task, float *scratch) {
    const CopyOp *op = context;
    int inner = op->depth - 1;
    int64_t index[MAX_COPY_LOOPS] = {0}, first = task * TASK_ELEMENTS;
    int64_t left = smaller(TASK_ELEMENTS, copied_elements(op) - first);
    for (int i = inner; first > 0; first /= op->loops[i--].count)
        index[i] = first % op->loops[i].count;

    while (left > 0) {
        int64_t to = 0, from = 0;
        for (int i = 0; i <= inner; i++) {
            to += index[i] * op->loops[i].out_step;
            from += index[i] * op->loops[i].x_step;
        }
        CopyLoop run = op->loops[inner];
        run.count = smaller(run.count - index[inner], left);
        copy_run(address_of(op->out, 0, to), op->out.dtype, address_of(op->x, 0, from), op->x.dtype, run);
        left -= run.count;
        index[inner] = 0;
        for (int i = inner - 1; i >= 0 && ++index[i] == op->loops[i].count; i--)
            index[i] = 0;
    }
}

void TUNED(copy)(const CopyOp *op, Workers *workers) {
    CopyOp plain = with_long_runs(merged(op));
    int64_t count = copied_elements(&plain);
    run_tasks(workers, (Tasks){copy_task, &plain, divide_up(count, TASK_ELEMENTS), .work = count * ELEMENT_WORK});
}

static void gather_block(const void *context, Block block, float *const buffers[]) {
    const GatherOp *op = context;
    for (int64_t m = block.row; m < block.row + block.rows; m++) {
        int32_t index = *(const int32_t *)address_of(op->indices, m, 0);
        copy_run(address_of(op->out, m, block.column), op->out.dtype, address_of(op->table, index, block.column),
                 op->table.dtype, (CopyLoop){block.columns, 1, 1});
    }
}

void TUNED(gather)(const GatherOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, gather_block, op);
}

static void fill_block(const void *context, Block block, float *const buffers[]) {
    const FillOp *op = context;
    Tensor out = op->out;
    float *values = buffers[0], value = op->value;
    if (out.dtype == I32) { // storing an F32 only moves its bits
        value = float_of((uint32_t)lrintf(value));
        out.dtype = F32;
    }
    VECTORISED
    for (int64_t i = 0; i < block_elements(block); i++)
        values[i] = value;
    store_block(&out, block, values);
}

void TUNED(fill)(const FillOp *op, Workers *workers) {
    for_each_block(workers, &op->out, 1, fill_block, op);
}
