// The element-by-element ops, which sum nothing: functions, rotations and copies.
#include "kernels/shared/reference.h"

#include "kernels/elementwise/formulas.h"

void reference_map(const MapOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, mapped(op->function, element(op->x, m, n), op->a, op->b));
}

void reference_combine(const CombineOp *op) {
    int64_t run = op->x.columns / op->y.columns;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, combined(op->function, element(op->x, m, n), element(op->y, m, n / run)));
}

void reference_multiply_add(const MultiplyAddOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++) {
            float x = element(op->x, m, n), factor = element(op->factor, indexed(op->index, m), n),
                  addend = element(op->addend, m, n);
            set_element(op->out, m, n, multiplied_and_added(x, op->offset, factor, addend));
        }
}

void reference_widen_fp8(const WidenFp8Op *op) {
    float scale = present(op->scale) ? element(op->scale, 0, 0) : 1;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, e4m3_value(*(const uint8_t *)address_of(op->codes, m, n)) * scale);
}

// ---- Tables of sinusoids, and the rotations that read them

void reference_sinusoids(const SinusoidsOp *op) {
    int64_t count = op->frequencies.columns;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t j = 0; j < count; j++) {
            float position = element(op->positions, m, axis_of_frequency(j, count, op->positions.columns));
            float angle = position * element(op->frequencies, 0, j);
            set_element(op->out, m, j, cosine(angle));
            set_element(op->out, m, count + j, sine(angle));
        }
}

typedef struct {
    float cos, sin;
} Rotation;

static Rotation rotation_at(Tensor table, int64_t row, int64_t angle) {
    return (Rotation){element(table, row, angle), element(table, row, table.columns / 2 + angle)};
}

static void rotate(Tensor out, Tensor x, int64_t row, int64_t first, int64_t second, Rotation by) {
    float a = element(x, row, first), b = element(x, row, second);
    set_element(out, row, first, rotated_first(a, b, by.cos, by.sin));
    set_element(out, row, second, rotated_second(a, b, by.cos, by.sin));
}

void reference_rope(const RopeOp *op) {
    int64_t half = op->head_size / 2, angles = op->table.columns / 2;
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t pair = 0; pair < op->out.columns / 2; pair++) {
            int64_t first = pair / half * op->head_size + pair % half;
            rotate(op->out, op->x, m, first, first + half, rotation_at(op->table, m, pair % angles));
        }
}

void reference_volume_rope(const VolumeRopeOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++) {
        Grid position = moved(op->origin, pixel_at(op->x.grid, m));
        for (int64_t pair = 0; pair < op->out.columns / 2; pair++) {
            int64_t j = pair % (op->table.columns / 2);
            int axis = j < op->pairs.frames ? TIME : j < op->pairs.frames + op->pairs.height ? HEIGHT : WIDTH;
            rotate(op->out, op->x, m, 2 * pair, 2 * pair + 1, rotation_at(op->table, position.axis[axis], j));
        }
    }
}

// ---- Moving data

static void copy_from_loop(const CopyOp *op, int level, int64_t to, int64_t from) {
    if (level == op->depth) {
        store_element(op->out.data, op->out.dtype, to, load_element(op->x.data, op->x.dtype, from));
        return;
    }
    CopyLoop loop = op->loops[level];
    for (int64_t i = 0; i < loop.count; i++)
        copy_from_loop(op, level + 1, to + i * loop.out_step, from + i * loop.x_step);
}

void reference_copy(const CopyOp *op) {
    copy_from_loop(op, 0, 0, 0);
}

void reference_gather(const GatherOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++) {
        int32_t index = *(const int32_t *)address_of(op->indices, m, 0);
        for (int64_t n = 0; n < op->out.columns; n++)
            set_element(op->out, m, n, element(op->table, index, n));
    }
}

void reference_fill(const FillOp *op) {
    for (int64_t m = 0; m < op->out.rows; m++)
        for (int64_t n = 0; n < op->out.columns; n++)
            if (op->out.dtype == I32)
                *(int32_t *)address_of(op->out, m, n) = (int32_t)lrintf(op->value);
            else
                set_element(op->out, m, n, op->value);
}
