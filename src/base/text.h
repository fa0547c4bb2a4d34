// Building a message in an array of fixed size, and looking at the ends of a name.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

// Formats onto the end of the string in `array`, and drops what does not fit.
#define APPEND(array, ...) snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

static inline bool has_prefix(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool has_suffix(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}
