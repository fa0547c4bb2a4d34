// LTX's rotary position embedding. Positions are real quantities, seconds and pixels, so that a video token and an
// audio token that are close in time get close angles.
#pragma once

#include "runtime/compute.h"

// What a token covers on one axis.
typedef struct {
    float start, end;
} Span;

typedef struct {
    const Span *spans; // on the host, [tokens][axes]; NULL in a dry run
    int64_t tokens;
    int axes;
} Positions;

typedef struct {
    int axes; // how many of the positions' axes it reads, time first
    float extent[AXES];
    float theta;
} Rope;

// The cosines and sines that rotate a row of `width`: [tokens, width]. Every head gets frequencies of its own.
Tensor rope_table(Stream *stream, Rope rope, Positions positions, int64_t width);
