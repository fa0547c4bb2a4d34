// A distance as JSON, and that JSON in words. docs/compare.md lists the fields.
#pragma once

#include <cJSON.h>
#include <stdio.h>

#include "bench/compare/decibels.h"
#include "bench/compare/distance.h"

// The figures alone, and then the whole report, with what the runs are and what the reader should bear in mind.
void add_distance(cJSON *json, const Distance *distance);
cJSON *findings_of(const Pair *pair, const Distance *distance, Error *error);

void print_findings(FILE *file, const cJSON *findings);
