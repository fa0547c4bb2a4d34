// The most that one core can do with a flavour's vectors. Compiled once for each, as the kernels are.
#include "bench/kernels/bench.h"
#include "kernels/simd/vector.h"

// Enough chains to keep every unit busy: two whose results take up to six cycles, or Arm's four that take four.
#ifdef __aarch64__
#define CHAINS 16
#else
#define CHAINS 12
#endif
enum { STEPS = 1 << 20 };

int64_t TUNED(peak)(void) {
    volatile float opaque = 0.5f; // or the compiler would do the sums itself, or drop them
    float factor = opaque;
    Vector chains[CHAINS], term = (Vector){0} + opaque;
    UNROLLED
    for (int i = 0; i < CHAINS; i++)
        chains[i] = term + opaque;
    for (int step = 0; step < STEPS; step++) {
        UNROLLED
        for (int i = 0; i < CHAINS; i++)
            chains[i] = fused(factor, term, chains[i]);
    }
    Vector total = {0};
    UNROLLED
    for (int i = 0; i < CHAINS; i++)
        total += chains[i];
    for (int lane = 0; lane < LANES; lane++)
        opaque += total[lane];
    return (int64_t)2 * LANES * CHAINS * STEPS;
}
