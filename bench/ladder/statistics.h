// What a few noisy timings can be made to say.
#pragma once

#include "ltx2.h"

typedef struct {
    double median, least, most;
} Spread;

// Here and below, `count` is from 1 to LTX2_MAX_ROUNDS.
Spread spread_of(const double *values, int count);

// How likely two sets of timings are to lie at least this far apart, in either direction, if both come from one source.
double chance_of_noise(const double *before, const double *after, int count);

typedef enum { TOO_FEW_ROUNDS, WITHIN_NOISE, FASTER, SLOWER } Verdict;

Verdict judge(const double *before, const double *after, int count);
const char *verdict_name(Verdict verdict);
