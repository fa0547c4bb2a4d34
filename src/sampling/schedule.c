#include "sampling/schedule.h"

#include <math.h>

Schedule distilled_schedule(int stage, bool ancestral) {
    if (stage == 1)
        return (Schedule){.steps = 8,
                          .sigmas = {1, 0.99375f, 0.9875f, 0.98125f, 0.975f, 0.909375f, 0.725f, 0.421875f, 0},
                          .ancestral = ancestral};
    return (Schedule){.steps = 3, .sigmas = {0.909375f, 0.725f, 0.421875f, 0}, .ancestral = ancestral};
}

// The share of the signal at time t in (0, 1], after the odds of noise are multiplied by e^shift.
static double signal_at(double t, double shift) {
    return (1 - t) / (1 - t + t * exp(shift));
}

Schedule shifted_schedule(int steps, int64_t tokens) {
    const double last_sigma = 0.1;
    double shift = 0.95 + (2.05 - 0.95) * (double)(tokens - 1024) / (4096 - 1024);
    double stretch = (1 - last_sigma) / signal_at(1.0 / steps, shift);
    Schedule schedule = {.steps = steps};
    for (int i = 0; i < steps; i++)
        schedule.sigmas[i] = (float)(1 - stretch * signal_at(1 - (double)i / steps, shift));
    return schedule;
}

// A step's length is the logarithm of its sigmas' ratio, so its midpoint is their geometric mean, and 0 is out of
// reach.
Schedule with_midpoints(Schedule schedule) {
    const float nearly_clean = 0.0011f;
    Schedule halves = {.steps = 0, .sigmas = {schedule.sigmas[0]}, .second_order = true};
    for (int i = 0; i < schedule.steps; i++) {
        float next = i + 1 < schedule.steps ? schedule.sigmas[i + 1] : nearly_clean;
        halves.sigmas[++halves.steps] = (float)sqrt((double)schedule.sigmas[i] * next);
        halves.sigmas[++halves.steps] = next;
    }
    halves.sigmas[++halves.steps] = 0;
    return halves;
}
