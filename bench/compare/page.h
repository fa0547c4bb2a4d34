// The HTML page: page.html, page.css and page.js in one file, with the findings, the pictures and the sound as JSON.
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "bench/compare/views.h"

// The most pixels that each frame's views may have.
int64_t page_pixels(Grid size);

// Begins the page's media with the sound, and with how the frames will be shown. For cJSON_Delete().
cJSON *new_page_media(const Pair *pair, const Views *views, Error *error);

// Every frame in turn, and the worst frame once more, as large as it can be and without loss.
void add_page_frame(cJSON *media, const Views *views, Grid size, Error *error);
void add_page_still(cJSON *media, const Views *worst, Error *error);

void print_comparison_page(FILE *file, const cJSON *findings, const cJSON *media, Error *error);
