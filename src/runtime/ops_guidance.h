// The ops that guidance and the res_2s sampler add. ops.h states the rules that all ops share.
#pragma once

#include "runtime/tensor.h"

// In place. out = round(sum over i of weight[i] * terms[i]), in order. The terms that are present come first.
enum { MAX_TERMS = 4 };
typedef struct {
    Tensor out, terms[MAX_TERMS];
    Tensor weights_on_device; // F32 [1, MAX_TERMS]; if present, it replaces `weights`
    float weights[MAX_TERMS];
} WeightedSumOp;

// The mean of all of x's n elements, and their standard deviation as a sample: sqrt(sum((x - mean)^2) / (n - 1)).
// One element has a deviation of 0.
enum { MEAN, DEVIATION, MOMENTS };
typedef struct {
    Tensor out; // F32 [1, MOMENTS]
    Tensor x;
} MomentsOp;
