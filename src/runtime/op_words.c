#include "runtime/op_words.h"

#include <inttypes.h>

#include "runtime/numbers.h"
#include "runtime/text.h"

const char *op_function(const Op *op) {
    static const char *const MAPS[] = {"silu", "gelu", "twice_sigmoid", "affine", "clamp", "log", "leaky_relu"};
    static const char *const COMBINES[] = {"add", "subtract", "multiply", "divide", "hypot", "maximum", "minimum"};
    _Static_assert(COUNT(MAPS) == MAP_LEAKY_RELU + 1 && COUNT(COMBINES) == COMBINE_MINIMUM + 1, "each has a name");
    return op->kind == OP_MAP ? MAPS[op->map.function] : op->kind == OP_COMBINE ? COMBINES[op->combine.function] : NULL;
}

static const char *const NAMES[OP_KINDS][MAX_OP_TENSORS] = {
    [OP_LINEAR] = {"out", "x", "weight", "bias"},
    [OP_ROTATE_QUANTIZE] = {"scales", "x", "codes"},
    [OP_INT8_LINEAR] = {"out", "x.scales", "x.codes", "weight.scales", "weight.codes", "bias"},
    [OP_CONVOLUTION] = {"out", "x", "weight", "bias"},
    [OP_ATTENTION] = {"out", "q", "k", "v", "mask", "state"},
    [OP_BLOCK_MEANS] = {"out", "x"},
    [OP_CHOOSE_BLOCKS] = {"out", "query_means", "key_means", "bias"},
    [OP_SPARSE_ATTENTION] = {"out", "q", "k", "v", "key_means", "value_means", "state", "lists", "bias"},
    [OP_NEIGHBOURHOOD] = {"out", "q", "k", "v"},
    [OP_HEAD_MEANS] = {"out", "x"},
    [OP_QUANTIZE_TILES] = {"out", "x", "means"},
    [OP_INT8_ATTENTION] = {"out", "v", "queries", "keys", "values", "state"},
    [OP_FP4_ATTENTION] = {"out", "v", "queries", "keys", "values", "state"},
    [OP_NORM] = {"out", "x", "weight", "scale", "shift", "index"},
    [OP_GROUP_NORM] = {"out", "x", "weight", "bias"},
    [OP_MAP] = {"out", "x"},
    [OP_COMBINE] = {"out", "x", "y"},
    [OP_MULTIPLY_ADD] = {"out", "x", "factor", "addend", "index"},
    [OP_SINUSOIDS] = {"out", "positions", "frequencies"},
    [OP_ROPE] = {"out", "x", "table"},
    [OP_VOLUME_ROPE] = {"out", "x", "table"},
    [OP_COPY] = {"out", "x"},
    [OP_GATHER] = {"out", "table", "indices"},
    [OP_WIDEN_FP8] = {"out", "codes", "scale"},
    [OP_FILL] = {"out"},
    [OP_NOISE] = {"out"},
    [OP_LERP] = {"out", "from", "to", "weight"},
    [OP_PREDICT] = {"out", "latent", "velocity", "denoise_mask", "sigmas"},
    [OP_EULER] = {"out", "latent", "x0", "noise", "sigmas"},
    [OP_WEIGHTED_SUM] = {"out", "terms[0]", "terms[1]", "terms[2]", "terms[3]", "weights_on_device"},
    [OP_MOMENTS] = {"out", "x"},
    [OP_RESAMPLE] = {"out", "x", "filter"},
    [OP_SNAKE] = {"out", "x", "alpha", "beta"},
    [OP_ADD_NORM] = {"out", "x", "updates[0]", "updates[1]", "weight", "factor", "shift"},
    [OP_NORM_ROPE] = {"out", "x", "weight", "table"},
    [OP_SWIGLU] = {"out", "gates", "values"},
    [OP_GATED_LINEAR] = {"out", "x", "gate", "up"},
    [OP_BLEND_PATCHES] = {"out", "tile", "weights[0]", "weights[1]", "weights[2]"},
    [OP_TAKE_FRAME] = {"out", "canvas"},
    [OP_BLEND] = {"out", "tile", "weights[0]", "weights[1]", "weights[2]"},
    [OP_YUV] = {"out", "rgb", "alarm"},
};

const char *operand_name(OpKind kind, int operand) {
    return NAMES[kind][operand];
}

OperandList list_operands(const Op *op) {
    static const char *const TYPES[] = {[F32] = "f32", [BF16] = "bf16", [I32] = "i32", [U8] = "u8", [I8] = "i8"};
    OperandList list = {""};
    for (int i = 0; i < op_tensor_count(op->kind); i++) {
        Tensor tensor = op->tensors[i];
        if (!present(tensor))
            continue;
        APPEND(list.text, "%s%s %s %" PRId64 "x%" PRId64, i > 0 ? "; " : "", operand_name(op->kind, i),
               TYPES[tensor.dtype], tensor.rows, tensor.columns);
        if (tensor.stride != tensor.columns)
            APPEND(list.text, ", stride %" PRId64, tensor.stride);
        if (i > 0 && tensor.data == op->tensors[0].data)
            APPEND(list.text, ", in place");
    }
    if (op_function(op))
        APPEND(list.text, "; function %s", op_function(op));
    return list;
}
