// The tables that tokenizer_load.c fills and tokenizer.c reads. Nothing else includes this file.
#pragma once

#include <string.h>

#include "model/tokenizer.h"
#include "runtime/numbers.h"

#define SPACE_MARK "\xe2\x96\x81" // U+2581, which stands for a space in the vocabulary

enum { ABSENT = -1, MAX_PIECE_BYTES = 255 };

typedef struct {
    const void *key; // NULL in a free slot
    int32_t bytes, value;
} Slot;

// A hash table from strings of bytes, which it does not own, to numbers. It is never more than half full.
typedef struct {
    Slot *slots;
    uint64_t mask; // the slot count, a power of two, less one
} Table;

typedef struct {
    int32_t pair[2];
    int32_t result;
} Merge;

struct Tokenizer {
    Table pieces, added;        // spelling to id
    Table ranks;                // pair of ids to index in `merges`
    Merge *merges;              // in order of priority
    char *spellings;            // the keys of `pieces` and `added`, end to end
    uint8_t longest_added[256]; // in bytes, by first byte
    int32_t byte_ids[256];
    int32_t bos;
    bool always_adds_bos; // even to a text that starts with one
};

// The slot that holds the key, or the free one where it belongs.
static inline Slot *slot_for(Table table, const void *key, int64_t bytes) {
    uint64_t hash = 0;
    for (int64_t i = 0; i < bytes; i++)
        hash = hash * 257 + ((const uint8_t *)key)[i] + 1;
    for (hash = scramble(hash);; hash++) {
        Slot *slot = &table.slots[hash & table.mask];
        if (!slot->key || (slot->bytes == bytes && memcmp(slot->key, key, (size_t)bytes) == 0))
            return slot;
    }
}

static inline int32_t look_up(Table table, const void *key, int64_t bytes) {
    const Slot *slot = slot_for(table, key, bytes);
    return slot->key ? slot->value : ABSENT;
}
