// A ladder's report as an SVG chart, with a bar for each chapter.
#pragma once

#include <stdio.h>

#include "bench/ladder/figures.h"

// A panel for each measure. NULL chooses the total time or, if nothing was timed, the counters that change,
// and then the PSNRs of any chapters that change the look.
void draw_chart(FILE *file, Results results, const Measures *measures);
