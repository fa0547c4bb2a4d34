// The arithmetic of the frames' figures. A frame is [height][width][3] in [0, 1]. No result depends on the number of
// threads.
#pragma once

#include "runtime/error.h"
#include "runtime/tensor.h"

enum { SSIM_WINDOW = 11 }; // which is therefore the least side of a frame

double mean_square_error(const float *a, const float *b, int64_t count);

double structural_similarity(const float *a, const float *b, Grid size, int threads, Error *error);
