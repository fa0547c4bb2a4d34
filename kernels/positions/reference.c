// Tables of sinusoids, and the rotations that read them.
#include "kernels/shared/reference.h"

#include "kernels/positions/formulas.h"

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
