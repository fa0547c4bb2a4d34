// Cutting an op into pieces that, run in turn, must give the bytes of the whole. Chapters 4 and 9 rely on it.
#pragma once

#include "tests/conformance/trial.h"

enum { MAX_PIECES = 4 };

// Returns how many, or 0 if the op makes no such promise or is too small. Attention's state is added to the image.
int cut_into_pieces(Trial *trial, Op pieces[MAX_PIECES]);

// A blank state for any kind of attention.
Tensor blank_state(Trial *trial, int64_t heads, int64_t queries, int64_t head_size);
