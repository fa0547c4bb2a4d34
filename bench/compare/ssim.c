// SSIM as Wang, Bovik, Sheikh and Simoncelli defined it: a Gaussian window of 11 pixels with a sigma of 1.5, placed
// wherever it fits, on each of red, green and blue.
//
// The usual formula subtracts the two frames' nearly equal moments, and in f32 that loses the small differences that we
// are looking for. With s = a + b and d = a - b, the same value is
//     (1 - 2 mean(d)² / (mean(s)² + mean(d)² + 2 C1)) * (1 - 2 var(d) / (var(s) + var(d) + 2 C2))
#include "bench/compare/comparison.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/shared/workers.h"
#include "runtime/numbers.h"

enum { SUM, GAP, SUM_SQUARED, GAP_SQUARED, MOMENTS };
// The values of a row that are done at once, and those beyond them that their windows see.
enum { RUN = 768, REACH = (SSIM_WINDOW - 1) * 3 };

static const float C1 = 0.01f * 0.01f, C2 = 0.03f * 0.03f;

typedef struct {
    float weights[SSIM_WINDOW];
} Window;

static Window gaussian_window(void) {
    const double sigma = 1.5, centre = (SSIM_WINDOW - 1) / 2.0;
    double heights[SSIM_WINDOW], sum = 0;
    for (int i = 0; i < SSIM_WINDOW; i++)
        sum += heights[i] = exp(-(i - centre) * (i - centre) / (2 * sigma * sigma));
    Window window;
    for (int i = 0; i < SSIM_WINDOW; i++)
        window.weights[i] = (float)(heights[i] / sum);
    return window;
}

// The sum of SSIM over `count` windows, whose top left corners are the values from `a` and `b` on.
static double sum_of_run(const Window *window, const float *a, const float *b, int64_t stride, int64_t count) {
    float columns[MOMENTS][RUN + REACH] = {0}, means[MOMENTS][RUN] = {0};
    for (int tap = 0; tap < SSIM_WINDOW; tap++, a += stride, b += stride) {
        float weight = window->weights[tap];
#pragma omp simd
        for (int64_t i = 0; i < count + REACH; i++) {
            float sum = a[i] + b[i], gap = a[i] - b[i];
            columns[SUM][i] += weight * sum;
            columns[GAP][i] += weight * gap;
            columns[SUM_SQUARED][i] += weight * sum * sum;
            columns[GAP_SQUARED][i] += weight * gap * gap;
        }
    }
    for (int moment = 0; moment < MOMENTS; moment++)
        for (int64_t tap = 0; tap < SSIM_WINDOW; tap++)
#pragma omp simd
            for (int64_t i = 0; i < count; i++)
                means[moment][i] += window->weights[tap] * columns[moment][i + 3 * tap];

    double total = 0;
#pragma omp simd reduction(+ : total)
    for (int64_t i = 0; i < count; i++) {
        float sum_level = means[SUM][i] * means[SUM][i], gap_level = means[GAP][i] * means[GAP][i];
        float sum_variance = means[SUM_SQUARED][i] - sum_level, gap_variance = means[GAP_SQUARED][i] - gap_level;
        total += (1 - 2 * gap_level / (sum_level + gap_level + 2 * C1)) *
                 (1 - 2 * gap_variance / (sum_variance + gap_variance + 2 * C2));
    }
    return total;
}

typedef struct {
    Window window;
    const float *a, *b;
    int64_t stride;
    double *sums; // of each row's windows
} Rows;

static void sum_row(const void *plan, int64_t y, float *scratch) {
    const Rows *rows = plan;
    int64_t stride = rows->stride, across = stride - REACH;
    for (int64_t x = 0, at = y * stride; x < across; x += RUN)
        rows->sums[y] +=
            sum_of_run(&rows->window, rows->a + at + x, rows->b + at + x, stride, smaller(RUN, across - x));
}

// Not an OpenMP loop, which ends the process if it cannot make a thread.
double structural_similarity(const float *a, const float *b, Grid size, int threads, Error *error) {
    int64_t rows = size.height - (SSIM_WINDOW - 1), stride = size.width * 3, windows = rows * (stride - REACH);
    double *sums = allocate(error, rows * (int64_t)sizeof *sums), total = 0;
    if (!sums)
        return NAN;
    Workers workers = {.threads = threads, .error = error};
    run_tasks(&workers,
              (Tasks){sum_row, &(Rows){gaussian_window(), a, b, stride, sums}, rows, .work = windows * ELEMENT_WORK});
    stop_workers(&workers);
    for (int64_t y = 0; y < rows; y++)
        total += sums[y];
    free(sums);
    return total / (double)windows;
}
