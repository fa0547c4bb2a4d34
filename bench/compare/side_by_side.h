// One picture that can stand in a lesson: the worst frame of A, of B, and their difference, each under its label.
#pragma once

#include <cJSON.h>

#include "bench/compare/views.h"

// The caller frees its pixels. It coarsens the view of the difference in place.
Image draw_side_by_side(const Views *worst, const cJSON *findings, Error *error);
