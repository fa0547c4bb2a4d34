// The case and the definition of the op that widens FP8 weights.
#include <math.h>

#include "tests/conformance/draws.h"

Op draw_widen_fp8(Trial *trial) {
    Tensor like = matrix(trial, 1);
    WidenFp8Op op = {.out = output_like(trial, like)};
    int64_t stride = like.columns + tidied(trial, between(trial, 0, 2));
    op.codes = blank_tensor(trial, U8, like.rows, like.columns, stride, trial->tidy ? 0 : between(trial, 0, 3));
    FOR_EACH_ELEMENT(m, n, op.codes) {
        int64_t size = between(trial, 0, 0x7e); // all but the NaN
        *(uint8_t *)address_of(op.codes, m, n) = (uint8_t)(coin(trial) ? 0x80 + size : size);
    }
    op.scale = maybe_weight(trial, 1);
    return (Op){OP_WIDEN_FP8, .widen_fp8 = op};
}

void define_widen_fp8(Trial *trial, const WidenFp8Op *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        int code = *(const uint8_t *)address_of(op->codes, m, n), exponent = code / 8 % 16;
        double size = exponent ? ldexp(1 + code % 8 / 8.0, exponent - 7) : ldexp(code % 8 / 8.0, -6);
        double scale = present(op->scale) ? element(op->scale, 0, 0) : 1;
        double want = (code < 0x80 ? size : -size) * scale;
        expect_in(trial, op->out, m, n, want, 0);
    }
}
