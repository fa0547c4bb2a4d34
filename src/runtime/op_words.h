// An op in the words of its struct, for whoever must find a mistake in it.
#pragma once

#include "runtime/ops.h"

const char *op_function(const Op *op);              // "gelu", or NULL if the op has no choice of them
const char *operand_name(OpKind kind, int operand); // "weight"

typedef struct {
    char text[640];
} OperandList;

// "out bf16 9x32, stride 40; x bf16 9x32, in place; function gelu"
OperandList list_operands(const Op *op);
