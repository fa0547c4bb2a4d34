// A file's name or contents may hold any bytes, while JSON takes only Unicode and a terminal obeys control characters.
#pragma once

#include <cJSON.h>

#include "base/error.h"

// A copy for free(), in which each such byte is a '?' or a space. NULL with the error set.
char *legible(const char *text, Error *error);

void add_legibly(cJSON *json, const char *name, const char *text, Error *error);
