// A ladder's report, read back and put into words. The tables and the chart share these, so they say the same.
#pragma once

#include <cJSON.h>
#include <stdbool.h>

#include "runtime/error.h"

// Some neighbouring chapters of a report.
typedef struct {
    const cJSON *report;
    int first, count; // among its entries
} Results;

Results all_results(const cJSON *report);
const cJSON *entry_at(Results results, int index);
bool is_timed(Results results);
bool has_looks(Results results); // whether any of them was measured for a change of look

// A field by its path, as in number_at(entry, "seconds.%s", stage). One that is missing reads as 0 or "".
double number_at(const cJSON *node, const char *path, ...) PRINTF_LIKE(2);
const char *string_at(const cJSON *node, const char *path, ...) PRINTF_LIKE(2);

// A measure is a stage's name, "total", a counter's name, or a figure of the look in decibels. Lists of them end in
// NULL.
enum { MAX_MEASURES = 64 };
typedef struct {
    const char *names[MAX_MEASURES + 1];
} Measures;

Measures measures_in(Results results, const char *group); // "seconds" or "counters"
bool is_time(const cJSON *entry, const char *measure);
bool is_in_decibels(const char *measure);
double value_of(const cJSON *entry, const char *measure);

typedef struct {
    char text[512];
} Phrase;

Phrase phrase(const char *format, ...) PRINTF_LIKE(1);
Phrase chapter_label(const cJSON *entry);                     // "2 sigma-sync"
Phrase value_phrase(const cJSON *entry, const char *measure); // "1.25 s ±3%", "533 MB"

// How an entry stands to the one before it: "-12%", "within noise". Empty for a report's first.
Phrase change_phrase(Results results, int index, const char *measure);
bool is_beyond_noise(const cJSON *entry, const char *stage);

// How figures were come by. A set of them has the basis that comes last here.
typedef enum { COUNTED, COMPARED, TIMED } Basis;
Basis basis_of(Results results, const Measures *measures);
Basis overall_basis(Results results);

Phrase job_phrase(Results results);                 // the model, the size and the precision
Phrase source_phrase(Results results, Basis basis); // how and where the figures were taken
