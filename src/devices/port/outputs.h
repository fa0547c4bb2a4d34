// Copies on the host of all that an op may write, so that it can be run twice from one start and the results compared.
#pragma once

#include "runtime/device.h"

typedef struct {
    char *of[MAX_OP_TENSORS]; // NULL for an operand that is only read
} Outputs;

Outputs fetch_outputs(Device *device, const Op *op, Error *error);
void put_outputs_back(Device *device, const Op *op, const Outputs *outputs, Error *error);
void free_outputs(Outputs *outputs);

// |got - want| over the larger of |got| and |want|, for the tensor that is furthest off. It is infinite if `got` has a
// value that is not finite where `want`'s is.
double relative_error_of(const Op *op, const Outputs *got, const Outputs *want);
