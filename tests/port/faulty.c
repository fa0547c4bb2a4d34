// Ports that are each wrong or slow in one way. tests/port.mk builds libNAME.so with NAME_port renamed to ltx2_port.
#include <stdlib.h>
#include <string.h>
#include <threads.h>

#include <ltx2_port.h>

const Ltx2Port newer_port = {.version = 99};

static Ltx2Outcome crash(void *state, const FillOp *op) {
    abort();
}

const Ltx2Port crashing_port = {LTX2_PORT_START, .name = "crashing", .fill = crash};

// ---- The memory of the other two

static void *memory;
static bool has_faulted;
static unsigned queued;

static void close_port(void *state) {
    free(memory);
    memory = NULL;
    has_faulted = false;
}

static Ltx2Outcome reserve(void *state, int64_t bytes, void **block) {
    free(memory);
    *block = memory = aligned_alloc(256, (size_t)(bytes + 255) / 256 * 256);
    return ltx2_done();
}

static Ltx2Outcome transfer(void *state, void *to, const void *from, int64_t bytes) {
    if (queued > 0) // a timer that ignored the queue would let millions pile up
        thrd_sleep(&(struct timespec){.tv_nsec = 2000000 * smaller(queued, 100)}, NULL);
    queued = 0;
    memcpy(to, from, (size_t)bytes);
    return ltx2_done();
}

#define OWN_MEMORY .close = close_port, .reserve = reserve, .upload = transfer, .download = transfer

// ---- A port whose one op faults. Like a card, it then fails every wait.

static Ltx2Outcome wait_for_queue(void *state) {
    return has_faulted ? ltx2_fail("an illegal address") : ltx2_done();
}

static Ltx2Outcome predict(void *state, const PredictOp *op) {
    has_faulted = true;
    return wait_for_queue(state);
}

const Ltx2Port lost_port = {LTX2_PORT_START, .name = "lost", OWN_MEMORY, .wait = wait_for_queue, .predict = predict};

// ---- A port whose `fill` only joins a queue, in which each takes 2 ms. It has no `wait`, so a download empties the
// queue. It computes nothing: it is there to be timed.

static int64_t available_bytes(void *state) {
    return 20 << 20;
}

static Ltx2Outcome fill(void *state, const FillOp *op) {
    queued++;
    return ltx2_done();
}

static Ltx2Outcome lerp(void *state, const LerpOp *op) {
    return ltx2_decline("too many rows");
}

static Ltx2Outcome combine(void *state, const CombineOp *op) {
    return ltx2_fail("its case cannot have fitted");
}

const Ltx2Port queued_port = {LTX2_PORT_START, .name = "queued", OWN_MEMORY,        .available_bytes = available_bytes,
                              .fill = fill,    .lerp = lerp,     .combine = combine};
