// A pretend accelerator for the tests of ports. It is as awkward as a real one: the host cannot follow its addresses,
// new memory holds NaNs, and nothing in its queue runs until it is waited for.
#pragma once

#include "ltx2_port.h"
#include "runtime/device.h"

typedef struct Queued Queued;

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
    const char *failing_call; // "open", "reserve", "upload", "download" or "wait"
    int64_t capacity;         // its available bytes, if not 0
    Flaw flaw;

    int64_t offers, runs, opens, closes;
    Device *cpu;
    char *memory;
    Queued *queue;
    int64_t queued, queue_capacity;
};

// A port with every op.
Ltx2Port port_on(Card *card);

// The same on the host's memory, with no queue.
Ltx2Port port_on_host(Card *card);

// The right kernel.
void run_rightly(Card *card, Op *op);
