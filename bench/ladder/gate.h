// The gate: whether two runs made the same bytes and, if not, where they first parted.
#pragma once

#include "bench/instruments/record.h"

typedef struct {
    char text[80]; // "frame 5"; empty if the runs are identical
} Difference;

Difference first_difference(const Trail *a, const Trail *b);
