// The tuned kernels of the flavour being compiled: one for each op, with the bytes of its reference kernel.
#pragma once

#include "kernels/shared/elements.h"
#include "kernels/shared/workers.h"
#include "kernels/simd/vector.h"

#define DECLARE_TUNED(KIND, name, Arguments, tensors) void TUNED(name)(const Arguments *op, Workers *workers);
OP_LIST(DECLARE_TUNED)
#undef DECLARE_TUNED
