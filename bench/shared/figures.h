// Figures as words and in JSON. Every table, chart and report in bench/ rounds them here, so all say the same.
#pragma once

#include <cJSON.h>

#include "bench/shared/timing.h"
#include "runtime/error.h"

// ---- Words

// Text that is passed by value, so that nothing has to be freed.
typedef struct {
    char text[512];
} Phrase;

Phrase phrase(const char *format, ...) PRINTF_LIKE(1);
Phrase seconds_phrase(double seconds);                          // "1.25 s", "533 ms"
Phrase amount_phrase(double amount, const char *unit);          // "533 MB", "87.2 GFLOP/s"
Phrase change_phrase(double fraction);                          // "-2.9%", "+67%"
Phrase with_spread(Phrase median, Spread spread, int decimals); // adds half of the range, rounded up: "1.25 s ±3%"

// ---- JSON

// A field by its path, as in number_at(entry, "seconds.%s", stage). One that is missing reads as 0 or "".
double number_at(const cJSON *node, const char *path, ...) PRINTF_LIKE(2);
const char *string_at(const cJSON *node, const char *path, ...) PRINTF_LIKE(2);

// ---- Decibels

// Signal over noise, both as powers: infinite if there is no noise, and minus infinite if there is nothing else.
double decibels(double signal, double noise);
double psnr_of(double mean_square_error);

// JSON has no infinity. No two runs that differ come near this, and it still sorts and compares as a number.
enum { ENDLESS_DECIBELS = 999 };

void add_decibels(cJSON *json, const char *name, double decibels); // null for a NaN. In an array, `name` is NULL
Phrase decibels_at(const cJSON *node, const char *path);           // "41.3 dB", "identical", or empty if it is null
