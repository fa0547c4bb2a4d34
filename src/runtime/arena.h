// Shares out one range of offsets, first fit. It never touches memory, so it plans a GPU's as well as the host's, and
// a run that repeats the same calls gets the same offsets.
#pragma once

#include "runtime/error.h"

typedef struct {
    int64_t offset, bytes;
} Extent;

typedef struct {
    Extent *gaps; // the free extents below `top`, in order, none touching another
    int64_t gap_count, gap_capacity;
    int64_t top;        // everything from here on is free
    int64_t high_water; // the highest that `top` has been: the size of the memory that the arena needs
    int64_t boundary;   // if not 0, no extent straddles a multiple of this, and a larger one is refused
} Arena;

enum { ARENA_ALIGNMENT = 256 };

// Refuses a tensor that is larger than a device's largest block, unless that is 0.
bool check_block_size(int64_t bytes, int64_t largest_block, Error *error);

Extent arena_take(Arena *arena, int64_t bytes, Error *error);
void arena_give_back(Arena *arena, Extent extent, Error *error);
void arena_free(Arena *arena);
