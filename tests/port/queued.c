// A port whose `fill` only joins a queue, in which each takes 2 ms. It has no `wait`, so a download empties the queue.
// It computes nothing: it is there to be timed.
#include <threads.h>

#include <ltx2_port.h>

static unsigned queued;

static Ltx2Outcome reserve(void *state, int64_t bytes, void **block) {
    *block = (void *)((uintptr_t)1 << 62);
    return ltx2_done();
}

static Ltx2Outcome transfer(void *state, void *to, const void *from, int64_t bytes) {
    if (queued > 0) // a timer that ignored the queue would let millions pile up
        thrd_sleep(&(struct timespec){.tv_nsec = 2000000 * smaller(queued, 100)}, NULL);
    queued = 0;
    return ltx2_done();
}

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

const Ltx2Port ltx2_port = {LTX2_PORT_START,    .name = "queued",     .reserve = reserve,
                            .upload = transfer, .download = transfer, .available_bytes = available_bytes,
                            .fill = fill,       .lerp = lerp,         .combine = combine};
