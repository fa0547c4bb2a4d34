#include "port_card.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "harness.h"

#define BASE ((uintptr_t)1 << 62)

struct Queued {
    Op op;
    void *to, *staged; // a transfer, if `to` is set
    const void *from;
    int64_t bytes;
};

static Ltx2Outcome outcome_of(const Card *card, const char *call) {
    return card->failing_call && strcmp(card->failing_call, call) == 0 ? ltx2_fail("the bus is down") : ltx2_done();
}

static void *behind(const Card *card, const void *address) {
    return card->memory + ((uintptr_t)address - BASE);
}

void run_rightly(Card *card, Op *op) {
    Error error = {0};
    card->cpu->launch(card->cpu, op, &error);
    if (failed(&error))
        ck_abort_msg("%s", error.message);
}

static void run(Card *card, Op op) {
    for (int i = 0; card->memory && i < op_tensor_count(op.kind); i++)
        op.tensors[i].data = present(op.tensors[i]) ? behind(card, op.tensors[i].data) : NULL;
    card->runs++;
    (card->kernel ? card->kernel : run_rightly)(card, &op);
}

static void drain(Card *card) {
    for (Queued *next = card->queue; next < card->queue + card->queued; next++) {
        if (next->to)
            memcpy(next->to, next->from, (size_t)next->bytes);
        else if (card->flaw != OVERLAPS_OPS || next == card->queue || next[-1].to)
            run(card, next->op);
        free(next->staged);
    }
    card->queued = 0;
}

static void enqueue(Card *card, Queued entry) {
    if (!MAKE_ROOM(&(Error){0}, card->queue, card->queued, card->queue_capacity))
        abort();
    card->queue[card->queued++] = entry;
}

static Ltx2Outcome offer(Card *card, Op op) {
    card->offers++;
    Ltx2Outcome outcome = card->judge ? card->judge(card, &op) : ltx2_done();
    if (outcome.declined || outcome.failed)
        return outcome;
    if (card->memory)
        enqueue(card, (Queued){.op = op});
    else
        run(card, op);
    return outcome;
}

#define OFFER(KIND, name, Arguments, tensors)                                                                          \
    static Ltx2Outcome offer_##name(void *state, const Arguments *op) {                                                \
        return offer(state, (Op){OP_##KIND, .name = *op});                                                             \
    }
OP_LIST(OFFER)

static Ltx2Outcome open_card(void **state) {
    Card *card = *state;
    card->opens++;
    card->cpu = outcome_of(card, "open").failed ? NULL : cpu_open(1, NULL, &(Error){0});
    return outcome_of(card, "open");
}

static void close_card(void *state) {
    Card *card = state;
    drain(card);
    card->cpu->close(card->cpu);
    free(card->queue);
    card->closes++;
    card->memory = NULL;
    card->queue = NULL;
    card->queue_capacity = 0;
}

static Ltx2Outcome reserve(void *state, int64_t bytes, void **block) {
    Card *card = state;
    if (card->queued > 0)
        return ltx2_fail("the queue still needs the old block");
    card->memory = card->cpu->reserve(card->cpu, bytes, &(Error){0});
    madvise(card->memory, (size_t)bytes, MADV_NOHUGEPAGE);
    memset(card->memory, 0xff, (size_t)smaller(bytes, 1 << 20));
    *block = (void *)BASE;
    return outcome_of(card, "reserve");
}

static Ltx2Outcome upload(void *state, void *to, const void *from, int64_t bytes) {
    Card *card = state;
    bytes -= card->flaw == MOVES_WHOLE_WORDS ? bytes % 4 : 0;
    void *staged = card->flaw == READS_UPLOADS_LATE ? NULL : memcpy(malloc((size_t)bytes + 1), from, (size_t)bytes);
    enqueue(card, (Queued){.to = behind(card, to), .staged = staged, .from = staged ? staged : from, .bytes = bytes});
    if (card->flaw == UPLOADS_AT_ONCE) {
        memcpy(behind(card, to), from, (size_t)bytes);
        card->queue[card->queued - 1].bytes = 0;
    }
    return outcome_of(state, "upload");
}

static Ltx2Outcome download(void *state, void *to, const void *from, int64_t bytes) {
    Card *card = state;
    enqueue(card, (Queued){.to = to, .from = behind(card, from), .bytes = bytes});
    if (card->flaw != DOWNLOADS_LATE)
        drain(card);
    return outcome_of(state, "download");
}

static Ltx2Outcome wait_for_queue(void *state) {
    drain(state);
    return outcome_of(state, "wait");
}

static int64_t available_bytes(void *state) {
    return ((Card *)state)->capacity;
}

Ltx2Port port_on_host(Card *card) {
#define MEMBER(KIND, name, Arguments, tensors) .name = offer_##name,
    return (Ltx2Port){LTX2_PORT_START,   .name = "card",      .state = card,
                      .open = open_card, .close = close_card, OP_LIST(MEMBER)};
}

Ltx2Port port_on(Card *card) {
    Ltx2Port port = port_on_host(card);
    port.reserve = reserve;
    port.upload = upload;
    port.download = download;
    port.wait = wait_for_queue;
    port.available_bytes = card->capacity ? available_bytes : NULL;
    return port;
}
