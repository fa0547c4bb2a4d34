// A pretend accelerator for the tests of ports. It is as awkward as a real one: the host cannot follow its addresses,
// its blocks are far apart, new memory holds NaNs, and nothing in its queue runs until it is waited for.
#pragma once

#include "ltx2_port.h"
#include "runtime/device.h"

typedef struct Queued Queued;
typedef struct Repacked Repacked;

typedef enum {
    SOUND,
    READS_UPLOADS_LATE,
    DOWNLOADS_LATE,
    MOVES_WHOLE_WORDS,
    UPLOADS_AT_ONCE,
    OVERLAPS_OPS, // the second of two reads what the first did, so for equal ops it is as if only one had run
} Flaw;

typedef struct Card Card;
struct Card {
    // Optional. The first may decline or fail a call. The second stands in for the kernel, and gets host addresses.
    Ltx2Outcome (*judge)(Card *card, const Op *op);
    void (*kernel)(Card *card, Op *op);
    const char *failing_call; // such as "open" or "upload"
    int64_t capacity;         // its available bytes, if not 0
    int64_t largest_block;    // if not 0, it gives several blocks
    bool repacks;             // it copies each marked weight, and `linear` then reads only that copy
    Flaw flaw;

    int64_t offers, runs, opens, closes, most_blocks, repackings, runs_on_repacked;
    bool has_memory;
    Device *cpu;
    struct {
        char *memory;
        int64_t bytes;
    } blocks[256];
    Queued *queue;
    Repacked *marked;
    int64_t queued, queue_capacity, marked_count, marked_capacity;
};

// A port with every op. It aborts the test if the library breaks a promise of ltx2_port.h.
Ltx2Port port_on(Card *card);

// The same on the host's memory, with no queue.
Ltx2Port port_on_host(Card *card);

// The right kernel.
void run_rightly(Card *card, Op *op);
