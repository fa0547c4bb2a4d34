// Seeded random numbers, for drawing trials and for property tests.
#pragma once

#include "runtime/numbers.h"

typedef struct {
    uint64_t state;
} Random;

// Both ends are included.
static inline int64_t random_between(Random *random, int64_t low, int64_t high) {
    random->state = scramble(random->state);
    return low + (int64_t)(random->state % (uint64_t)(high - low + 1));
}

// In [-1, 1).
static inline float random_float(Random *random) {
    return (float)random_between(random, -(1 << 23), (1 << 23) - 1) / (1 << 23);
}
