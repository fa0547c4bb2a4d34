// A port whose only op aborts. tests/port.mk also builds it so that it cannot be loaded at all.
#include <stdlib.h>

#include <ltx2_port.h>

#ifdef UNLINKED
void missing_driver_call(void);
#define abort missing_driver_call
#endif

#ifdef NEWER
#define LTX2_PORT_VERSION 99
#endif

static Ltx2Outcome fill(void *state, const FillOp *op) {
    abort();
    return ltx2_done();
}

const Ltx2Port ltx2_port = {LTX2_PORT_START, .name = "faulty", .fill = fill};
