// Decibels as numbers, in JSON and in words. Where two runs do not differ, they are infinite.
#pragma once

#include <cJSON.h>

// Signal over noise, both as powers: infinite if there is no noise, and minus infinite if there is nothing else.
double decibels(double signal, double noise);
double psnr_of(double mean_square_error);

// JSON has no infinity. No two runs that differ come near this, and it still sorts and compares as a number.
enum { ENDLESS_DECIBELS = 999 };

cJSON *decibels_as_json(double decibels); // null for a NaN
void add_decibels(cJSON *json, const char *name, double decibels);

typedef struct {
    char text[24];
} DecibelText;

DecibelText decibel_text(const cJSON *field); // "41.3 dB", "identical", or empty if it is not a number
