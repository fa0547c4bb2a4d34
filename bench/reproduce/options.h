// The program's flags, which reproduce.mk fills in from make's variables.
#pragma once

#include "bench/reproduce/weights.h"

typedef struct {
    const char *device, *kernels;
    Folders folders;
    int rounds, threads;
    int width_a, height_a; // or 0
    bool fresh, no_pocket, wants_help;
    const char *out, *page, *mock_driver;
} Choices;

extern const char USAGE[];

Choices read_choices(int count, char **arguments, Error *error);
