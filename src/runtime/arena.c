#include "runtime/arena.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/numbers.h"

static void remove_gap(Arena *arena, int64_t at) {
    arena->gap_count--;
    memmove(arena->gaps + at, arena->gaps + at + 1, (size_t)(arena->gap_count - at) * sizeof(Extent));
}

bool check_block_size(int64_t bytes, int64_t largest_block, Error *error) {
    return !largest_block || bytes <= largest_block ||
           refuse(
               error,
               "this job has a tensor of %.1f MiB, and the device's largest block is %.1f MiB. Make a smaller or "
               "shorter clip, or try --decoder conv. If the tensor is a weight, only another model or device will do",
               (double)bytes / MIB, (double)largest_block / MIB);
}

// The first place for these bytes from `offset` on.
static Extent place_from(const Arena *arena, int64_t offset, int64_t bytes) {
    bool straddles = arena->boundary && offset % arena->boundary + bytes > arena->boundary;
    return (Extent){straddles ? round_up(offset, arena->boundary) : offset, bytes};
}

static int64_t end_of(Extent extent) {
    return extent.offset + extent.bytes;
}

Extent arena_take(Arena *arena, int64_t bytes, Error *error) {
    bytes = round_up(larger(bytes, 1), ARENA_ALIGNMENT);
    check_block_size(bytes, arena->boundary, error);
    int64_t at = 0;
    while (at < arena->gap_count && end_of(place_from(arena, arena->gaps[at].offset, bytes)) > end_of(arena->gaps[at]))
        at++;
    int64_t from = at < arena->gap_count ? arena->gaps[at].offset : arena->top;
    Extent taken = place_from(arena, from, bytes);
    if (at == arena->gap_count)
        arena->top = end_of(taken);
    else if (end_of(taken) == end_of(arena->gaps[at]))
        remove_gap(arena, at);
    else
        arena->gaps[at] = (Extent){end_of(taken), end_of(arena->gaps[at]) - end_of(taken)};
    arena->high_water = larger(arena->high_water, arena->top);
    if (taken.offset > from) // what was skipped to reach a boundary
        arena_give_back(arena, (Extent){from, taken.offset - from}, error);
    return taken;
}

void arena_give_back(Arena *arena, Extent extent, Error *error) {
    int64_t at = 0;
    while (at < arena->gap_count && arena->gaps[at].offset < extent.offset)
        at++;
    if (at < arena->gap_count && arena->gaps[at].offset == end_of(extent)) {
        extent.bytes += arena->gaps[at].bytes;
        remove_gap(arena, at);
    }
    if (at > 0 && end_of(arena->gaps[at - 1]) == extent.offset) {
        at--;
        extent = (Extent){arena->gaps[at].offset, arena->gaps[at].bytes + extent.bytes};
        remove_gap(arena, at);
    }
    if (end_of(extent) == arena->top) {
        arena->top = extent.offset;
    } else if (MAKE_ROOM(error, arena->gaps, arena->gap_count, arena->gap_capacity)) {
        memmove(arena->gaps + at + 1, arena->gaps + at, (size_t)(arena->gap_count - at) * sizeof(Extent));
        arena->gaps[at] = extent;
        arena->gap_count++;
    }
}

void arena_free(Arena *arena) {
    free(arena->gaps);
    *arena = (Arena){0};
}
