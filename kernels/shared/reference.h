// The reference kernels: for each op, plain loops on one thread. They are the op's definition, down to the order of
// each sum, and every other CPU kernel must give their bytes.
#pragma once

#include "kernels/shared/elements.h"

#define DECLARE_REFERENCE(KIND, name, Arguments, tensors) void reference_##name(const Arguments *op);
OP_LIST(DECLARE_REFERENCE)
#undef DECLARE_REFERENCE
