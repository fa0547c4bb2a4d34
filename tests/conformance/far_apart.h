// A decoder's tensor at 1080p has more than 2^32 elements. To try such offsets quickly, a trial's few rows are dealt
// out over as many elements.
#pragma once

#include "tests/conformance/trial.h"

#define FAR_ELEMENTS ((int64_t)1 << 32)
#define FAR_BYTES (IMAGE_BYTES + 2 * FAR_ELEMENTS + ((int64_t)1 << 30)) // that the rig must have

// Uploads the image and the rows of its bf16 operands, and returns the op that takes them where they are.
Op spread_out(const Trial *trial, Rig rig);

// Once that op has been launched: the image with its results, for free(). NULL with the error set.
char *gathered_in(const Trial *trial, Rig rig, const Op *far);
