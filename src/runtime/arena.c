#include "runtime/arena.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/numbers.h"

static void remove_gap(Arena *arena, int64_t at) {
    arena->gap_count--;
    memmove(arena->gaps + at, arena->gaps + at + 1, (size_t)(arena->gap_count - at) * sizeof(Extent));
}

Extent arena_take(Arena *arena, int64_t bytes) {
    Extent taken = {arena->top, round_up(larger(bytes, 1), ARENA_ALIGNMENT)};
    for (int64_t i = 0; i < arena->gap_count; i++) {
        Extent *gap = &arena->gaps[i];
        if (gap->bytes < taken.bytes)
            continue;
        taken.offset = gap->offset;
        *gap = (Extent){gap->offset + taken.bytes, gap->bytes - taken.bytes};
        if (gap->bytes == 0)
            remove_gap(arena, i);
        return taken;
    }
    arena->top += taken.bytes;
    arena->high_water = larger(arena->high_water, arena->top);
    return taken;
}

void arena_give_back(Arena *arena, Extent extent, Error *error) {
    int64_t at = 0;
    while (at < arena->gap_count && arena->gaps[at].offset < extent.offset)
        at++;
    if (at < arena->gap_count && arena->gaps[at].offset == extent.offset + extent.bytes) {
        extent.bytes += arena->gaps[at].bytes;
        remove_gap(arena, at);
    }
    if (at > 0 && arena->gaps[at - 1].offset + arena->gaps[at - 1].bytes == extent.offset) {
        at--;
        extent = (Extent){arena->gaps[at].offset, arena->gaps[at].bytes + extent.bytes};
        remove_gap(arena, at);
    }
    if (extent.offset + extent.bytes == arena->top) {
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
