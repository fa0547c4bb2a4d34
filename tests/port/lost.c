// A port whose one op faults. Like a card, it then fails every wait.
#include <stdlib.h>
#include <string.h>

#include <ltx2_port.h>

static void *memory;
static bool has_faulted;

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

static Ltx2Outcome copy(void *state, void *to, const void *from, int64_t bytes) {
    memcpy(to, from, (size_t)bytes);
    return ltx2_done();
}

static Ltx2Outcome wait_for_queue(void *state) {
    return has_faulted ? ltx2_fail("an illegal address") : ltx2_done();
}

static Ltx2Outcome predict(void *state, const PredictOp *op) {
    has_faulted = true;
    return wait_for_queue(state);
}

const Ltx2Port ltx2_port = {LTX2_PORT_START, .name = "lost",   .close = close_port,    .reserve = reserve,
                            .upload = copy,  .download = copy, .wait = wait_for_queue, .predict = predict};
