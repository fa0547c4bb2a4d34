// The pictures take a second pass through the runs, since the first finds the worst frame and so the difference's gain.
#include "bench/compare/comparison.h"

#include <stdlib.h>

#include "media/image.h"
#include "runtime/json.h"

enum { STILL_PIXELS = 1920 * 1088 };

static void illustrate(const Pair *pair, Comparison *comparison, bool wants_side_by_side, bool wants_page,
                       Error *error) {
    Grid size = comparison->distance.size;
    int64_t worst_frame = comparison->distance.worst_frame;
    double gain = gain_for(&comparison->distance);
    float *frames[RUNS] = {new_frame(size, error), new_frame(size, error)};
    Views worst = new_views(size, STILL_PIXELS, gain, error), each = new_views(size, page_pixels(size), gain, error);
    cJSON *media = comparison->page_media = wants_page ? new_page_media(pair, &each, error) : NULL;

    int64_t first = wants_page ? 0 : worst_frame, last = wants_page ? size.frames - 1 : worst_frame;
    for (int64_t index = first; index <= last && read_pair(pair, index, frames, error); index++) {
        if (index == worst_frame)
            draw_views(&worst, size, frames);
        if (wants_page) {
            draw_views(&each, size, frames);
            add_page_frame(media, &each, size, error);
        }
    }
    if (wants_page && !failed(error))
        add_page_still(media, &worst, error);
    if (wants_page && !failed(error))
        json_check(media, error);
    if (wants_side_by_side && !failed(error))
        comparison->side_by_side = draw_side_by_side(&worst, comparison->findings, error);
    free_views(&worst);
    free_views(&each);
    free(frames[A]);
    free(frames[B]);
}

Comparison compare_pair(const Pair *pair, bool wants_side_by_side, bool wants_page, Error *error) {
    Comparison comparison = {.distance = measure_distance(pair, error)};
    comparison.findings = findings_of(pair, &comparison.distance, error);
    if ((wants_side_by_side || wants_page) && !failed(error))
        illustrate(pair, &comparison, wants_side_by_side, wants_page, error);
    return comparison;
}

void free_comparison(Comparison *comparison) {
    free(comparison->distance.frames);
    cJSON_Delete(comparison->findings);
    free(comparison->side_by_side.rgb);
    cJSON_Delete(comparison->page_media);
    *comparison = (Comparison){0};
}

// ---- Files

OutputFile write_side_by_side(const Comparison *comparison, const char *path, Error *error) {
    OutputFile output = {0};
    if (path && output_begin(&output, path, error))
        write_image(&output, &comparison->side_by_side, QUALITY_FLAT_PNG, error);
    return output;
}

OutputFile write_comparison_page(const Comparison *comparison, const char *path, Error *error) {
    OutputFile output = {0};
    FILE *file = path && output_begin(&output, path, error) ? output_open(&output, error) : NULL;
    if (file)
        print_comparison_page(file, comparison->findings, comparison->page_media, error);
    output_close(&output, file, error);
    return output;
}
