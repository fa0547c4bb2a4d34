// How the host runs an op whose operands are in another device's memory. It keeps a block of the same size, copies each
// operand to the same offset there, and copies back those that the op writes. So views, rings and operands that overlap
// need no thought: they lie as they did on the device.
#pragma once

#include "runtime/device.h"

typedef struct {
    Device *device, *host;
    char *block, *copy; // on each of them
    int64_t bytes;
    int64_t resident_bytes; // no fewer than the host has filled
} Mirror;

// Returns the bytes that were moved.
int64_t run_in_mirror(Mirror *mirror, const Op *op, Error *error);
