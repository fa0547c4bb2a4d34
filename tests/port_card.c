#include "port_card.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "harness.h"

#define BASE ((uintptr_t)1 << 62)
#define SPACING ((uintptr_t)1 << 40) // from one block to the next

// Check's own assertions write to a file even when they hold.
#define REQUIRE(condition) ((condition) ? (void)0 : ck_abort_msg("the card requires " #condition))

struct Queued {
    enum { LAUNCH, TRANSFER, MARK, UNMARK } kind;
    Op op;
    Tensor weight;
    void *to, *staged;
    const void *from;
    int64_t bytes;
};

static Ltx2Outcome outcome_of(const Card *card, const char *call) {
    return card->failing_call && strcmp(card->failing_call, call) == 0 ? ltx2_fail("the bus is down") : ltx2_done();
}

static void *behind(const Card *card, const void *address, int64_t bytes) {
    if (!card->has_memory)
        return (void *)address;
    uintptr_t block = ((uintptr_t)address - BASE) / SPACING, offset = (uintptr_t)address % SPACING;
    REQUIRE(block < COUNT(card->blocks) && (int64_t)offset + bytes <= card->blocks[block].bytes);
    return card->blocks[block].memory + offset;
}

// ---- Repacked weights. A plain copy serves: in any layout, it goes stale if the weight changes under its mark

struct Repacked {
    Tensor weight;
    char *copy;
};

static Repacked *find_mark(const Card *card, Tensor weight) {
    for (int64_t i = 0; i < card->marked_count; i++) {
        Tensor marked = card->marked[i].weight;
        if (marked.data == weight.data && marked.rows == weight.rows && marked.columns == weight.columns)
            return &card->marked[i];
    }
    return NULL;
}

static void repack(Card *card, Tensor weight) {
    REQUIRE(!find_mark(card, weight) &&
            MAKE_ROOM(&(Error){0}, card->marked, card->marked_count, card->marked_capacity));
    size_t bytes = (size_t)tensor_bytes(weight);
    card->marked[card->marked_count++] = (Repacked){weight, memcpy(malloc(bytes), weight.data, bytes)};
    card->repackings++;
}

static void drop_repacked(Card *card, Tensor weight) {
    Repacked *mark = find_mark(card, weight);
    REQUIRE(mark && memcmp(mark->copy, weight.data, (size_t)tensor_bytes(weight)) == 0);
    free(mark->copy);
    memmove(mark, &card->marked[--card->marked_count], sizeof *mark);
}

// If the operand is a view of a marked weight, points it into the copy.
static void read_repacked(Card *card, Tensor *view) {
    int64_t bytes = ((view->rows - 1) * view->stride + view->columns) * dtype_bytes(view->dtype);
    for (int64_t i = 0; i < card->marked_count; i++) {
        int64_t offset = (intptr_t)view->data - (intptr_t)card->marked[i].weight.data;
        if (offset >= 0 && offset + bytes <= tensor_bytes(card->marked[i].weight)) {
            view->data = card->marked[i].copy + offset;
            card->runs_on_repacked++;
            return;
        }
    }
}

// ---- The queue

void run_rightly(Card *card, Op *op) {
    Error error = {0};
    card->cpu->launch(card->cpu, op, &error);
    if (failed(&error))
        ck_abort_msg("%s", error.message);
}

static void run(Card *card, Op op) {
    for (int i = 0; i < op_tensor_count(op.kind); i++) {
        Tensor *tensor = &op.tensors[i];
        Interval reach = op_reach(&op, i);
        int64_t bytes = (reach.first + reach.count) * dtype_bytes(tensor->dtype);
        tensor->data = present(*tensor) ? behind(card, tensor->data, bytes) : NULL;
    }
    if (op.kind == OP_LINEAR)
        read_repacked(card, &op.linear.weight);
    card->runs++;
    (card->kernel ? card->kernel : run_rightly)(card, &op);
}

static void drain(Card *card) {
    for (int64_t i = 0; i < card->queued; i++) {
        Queued *next = &card->queue[i];
        if (next->kind == TRANSFER)
            memcpy(next->to, next->from, (size_t)next->bytes);
        else if (next->kind != LAUNCH)
            (next->kind == MARK ? repack : drop_repacked)(card, next->weight);
        else if (card->flaw != OVERLAPS_OPS || i == 0 || next[-1].kind != LAUNCH)
            run(card, next->op);
        free(next->staged);
    }
    card->queued = 0;
}

static void enqueue(Card *card, Queued entry) {
    REQUIRE(MAKE_ROOM(&(Error){0}, card->queue, card->queued, card->queue_capacity));
    card->queue[card->queued++] = entry;
    if (!card->has_memory)
        drain(card);
}

// ---- The port's calls

static Ltx2Outcome offer(Card *card, Op op) {
    card->offers++;
    Ltx2Outcome outcome = card->judge ? card->judge(card, &op) : ltx2_done();
    if (!outcome.declined && !outcome.failed)
        enqueue(card, (Queued){LAUNCH, .op = op});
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

static Ltx2Outcome allocate_block(void *state, int64_t bytes, void **block) {
    Card *card = state;
    if (outcome_of(card, "allocate").failed && card->most_blocks > 0) // so that there is one to give back
        return outcome_of(card, "allocate");
    int at = 0;
    while (card->blocks[at].memory)
        at++;
    REQUIRE(at < COUNT(card->blocks) - 1 && (!card->largest_block || bytes <= card->largest_block));
    char *memory = card->cpu->allocate(card->cpu, bytes, &(Error){0});
    madvise(memory, (size_t)bytes, MADV_NOHUGEPAGE);
    card->blocks[at].memory = memset(memory, 0xff, (size_t)smaller(bytes, 1 << 20));
    card->blocks[at].bytes = bytes;
    card->most_blocks = larger(card->most_blocks, at + 1);
    *block = (void *)(BASE + (uintptr_t)at * SPACING);
    return ltx2_done();
}

static void release_block(void *state, void *block) {
    Card *card = state;
    uintptr_t at = ((uintptr_t)block - BASE) / SPACING;
    REQUIRE(card->queued == 0);
    card->cpu->release(card->cpu, card->blocks[at].memory, card->blocks[at].bytes);
    memset(&card->blocks[at], 0, sizeof card->blocks[at]);
}

static Ltx2Outcome reserve(void *state, int64_t bytes, void **block) {
    release_block(state, (void *)BASE);
    allocate_block(state, bytes, block);
    return outcome_of(state, "reserve");
}

static void close_card(void *state) {
    Card *card = state;
    drain(card);
    if (!card->largest_block)
        release_block(card, (void *)BASE);
    for (int i = 0; i < COUNT(card->blocks); i++)
        REQUIRE(!card->blocks[i].memory);
    REQUIRE(card->marked_count == 0);
    card->cpu->close(card->cpu);
    free(card->queue);
    free(card->marked);
    card->closes++;
    card->queue = NULL;
    card->marked = NULL;
    card->queue_capacity = card->marked_capacity = 0;
}

static Ltx2Outcome upload(void *state, void *address, const void *from, int64_t bytes) {
    Card *card = state;
    void *to = behind(card, address, bytes);
    bytes -= card->flaw == MOVES_WHOLE_WORDS ? bytes % 4 : 0;
    void *staged = card->flaw == READS_UPLOADS_LATE ? NULL : memcpy(malloc((size_t)bytes + 1), from, (size_t)bytes);
    if (card->flaw == UPLOADS_AT_ONCE) {
        memcpy(to, from, (size_t)bytes);
        bytes = 0;
    }
    enqueue(card, (Queued){TRANSFER, .to = to, .staged = staged, .from = staged ? staged : from, .bytes = bytes});
    return outcome_of(state, "upload");
}

static Ltx2Outcome download(void *state, void *to, const void *from, int64_t bytes) {
    Card *card = state;
    enqueue(card, (Queued){TRANSFER, .to = to, .from = behind(card, from, bytes), .bytes = bytes});
    if (card->flaw != DOWNLOADS_LATE)
        drain(card);
    return outcome_of(state, "download");
}

static Tensor seen_by(const Card *card, Tensor weight) {
    weight.data = behind(card, weight.data, tensor_bytes(weight));
    return weight;
}

static Ltx2Outcome mark(void *state, const Tensor *weight) {
    if (!outcome_of(state, "mark_constant").failed)
        enqueue(state, (Queued){MARK, .weight = seen_by(state, *weight)});
    return outcome_of(state, "mark_constant");
}

static void unmark(void *state, const Tensor *weight) {
    enqueue(state, (Queued){UNMARK, .weight = seen_by(state, *weight)});
}

static Ltx2Outcome wait_for_queue(void *state) {
    drain(state);
    return outcome_of(state, "wait");
}

static int64_t available_bytes(void *state) {
    return ((Card *)state)->capacity;
}

static int64_t largest_block(void *state) {
    return ((Card *)state)->largest_block;
}

Ltx2Port port_on_host(Card *card) {
#define MEMBER(KIND, name, Arguments, tensors) .name = offer_##name,
    Ltx2Port port = {LTX2_PORT_START,   .name = "card",      .state = card,
                     .open = open_card, .close = close_card, OP_LIST(MEMBER)};
    port.mark_constant = card->repacks ? mark : NULL;
    port.unmark_constant = card->repacks ? unmark : NULL;
    return port;
}

Ltx2Port port_on(Card *card) {
    Ltx2Port port = port_on_host(card);
    card->has_memory = true;
    port.upload = upload;
    port.download = download;
    port.wait = wait_for_queue;
    port.available_bytes = card->capacity ? available_bytes : NULL;
    if (card->largest_block) {
        port.allocate = allocate_block;
        port.release = release_block;
        port.largest_block = largest_block;
    } else {
        port.reserve = reserve;
    }
    return port;
}
