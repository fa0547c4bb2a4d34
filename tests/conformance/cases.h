// The one table of op cases, which `ltx2 conformance` and the tests share, and what is done with a case's op.
#pragma once

#include "tests/conformance/trial.h"

extern const OpCase OP_CASES[];
extern const int OP_CASE_COUNT;

// The changes to an op whose effect on its result is known. The checks "pieces" and "range" make them.
typedef struct {
    // How many of its first operands have a row, or a frame, for each of out's. 0 if it cannot be cut between rows.
    int cut_operands;
    // For any s, multiplying each input i by s^powers[i] multiplies `out` by s^powers[0], if a norm's epsilon is
    // multiplied by s^2. A linear layer has {2, 1, 1, 2}: (s x) (s weight) + s^2 bias = s^2 out.
    int powers[MAX_OP_TENSORS];
} OpSymmetries;
extern const OpSymmetries OP_SYMMETRIES[OP_KINDS];

// Fails unless `result` holds the op's definition to within rounding, and is the trial's image everywhere else.
void check_defined(Trial *trial, const char *result);

#define FOR_EACH_ELEMENT(m, n, tensor)                                                                                 \
    for (int64_t m = 0; (m) < (tensor).rows; (m)++)                                                                    \
        for (int64_t n = 0; (n) < (tensor).columns; (n)++)

// ---- For the tests of 8-bit weights (cases_int8_linear.c)

Op int8_linear_sized(Trial *trial, int64_t rows, int64_t channels, int64_t depth);
double *rotated_by_matrix(Tensor x, int64_t group, Error *error); // [rows, columns], for free()

// ---- An op in pieces (pieces.c)

enum { MAX_PIECES = 4 };

// Returns how many, or 0 if the op makes no such promise or is too small. Attention's state is added to the image.
int cut_into_pieces(Trial *trial, Op pieces[MAX_PIECES]);

Op piece_of(Op op, Interval part); // of its rows, or of its frames if it has them

// A blank state for any kind of attention.
Tensor blank_state(Trial *trial, int64_t heads, int64_t queries, int64_t head_size);

// ---- An op whose rows are far apart (far_apart.c)

#define FAR_ELEMENTS ((int64_t)1 << 32)
#define FAR_BYTES (IMAGE_BYTES + 2 * FAR_ELEMENTS + ((int64_t)1 << 30)) // that the rig must have

// Uploads the image and the rows of its bf16 operands, and returns the op that takes them where they are.
Op spread_out(const Trial *trial, Rig rig);

// Once that op has been launched: the image with its results, for free(). NULL with the error set.
char *gathered_in(const Trial *trial, Rig rig, const Op *far);
