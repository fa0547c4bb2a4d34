// A port: a device that is built outside this tree. It fills in an Ltx2Port with the ops that it has, which may be one,
// and the library runs the rest on the host and counts them. docs/porting.md is the guide.
//
//     const Ltx2Port ltx2_port = {LTX2_PORT_START, .name = "mine", .linear = my_linear};
//
// Everything that this header and its includes define is inline, so a port links with nothing.
#ifndef LTX2_PORT_H
#define LTX2_PORT_H

#include <assert.h>
#include <math.h>
#include <stddef.h>

#include "kernels/shared/elementary.h"
#include "kernels/shared/elements.h"
#include "runtime/ops.h"

#ifdef __cplusplus
extern "C" {
#endif

static_assert(sizeof(Dtype) == 4 && sizeof(Tensor) == 64, "a port needs 64-bit pointers, and no packing of its types");

// New ops leave this as it is. It goes up only for a change that an older port would misread.
enum { LTX2_PORT_VERSION = 1 };

// How a call ended. The library copies the text before it calls again.
typedef struct {
    const char *declined; // why the port left this op, untouched, to the reference
    const char *failed;   // what went wrong. It ends the job
} Ltx2Outcome;

static inline Ltx2Outcome ltx2_done(void) {
    return (Ltx2Outcome){NULL, NULL};
}

static inline Ltx2Outcome ltx2_decline(const char *why) {
    return (Ltx2Outcome){why && *why ? why : "no reason given", NULL};
}

static inline Ltx2Outcome ltx2_fail(const char *what) {
    return (Ltx2Outcome){NULL, what && *what ? what : "no reason given"};
}

// Every call is made on the thread that runs the job, and gets `state`. Only `name` is required.
typedef struct Ltx2Port {
    uint32_t version, bytes; // LTX2_PORT_START sets them
    const char *name;
    void *state;

    Ltx2Outcome (*open)(void **state); // before a job, or before an engine's first; it may replace the state
    void (*close)(void *state);        // after that job or with that engine, even if a failure left work in the queue

    // A device with memory of its own gives the first three. Its ops may then just join a queue, which runs in order.
    // Without them, tensors are in the host's memory, and an op must be finished when it returns.
    // A transfer may have any offset and length.
    Ltx2Outcome (*reserve)(void *state, int64_t bytes, void **block); // aligned to 256; it replaces the one before
    Ltx2Outcome (*upload)(void *state, void *to, const void *from, int64_t bytes);   // `from` is gone on return
    Ltx2Outcome (*download)(void *state, void *to, const void *from, int64_t bytes); // after all that is queued
    Ltx2Outcome (*wait)(void *state);                                                // until the queue is empty
    int64_t (*available_bytes)(void *state); // the most that its blocks could add up to, with those that it has given

    // In place of `reserve`, a device may give several blocks, which may lie anywhere. An engine keeps weights in them.
    // No tensor or transfer straddles two.
    Ltx2Outcome (*allocate)(void *state, int64_t bytes, void **block); // aligned to 256
    void (*release)(void *state, void *block);                         // when the queue is empty, and before `close`
    int64_t (*largest_block)(void *state); // the most that `allocate` may be asked for. Asked once, after `open`

    // Between these two calls a weight's bytes do not change, so the device may keep a repacked copy beside them. Both
    // take their turn in the queue. An operand may be a view of a marked weight, and marked weights may overlap.
    Ltx2Outcome (*mark_constant)(void *state, const Tensor *weight);
    void (*unmark_constant)(void *state, const Tensor *weight);

    void (*spare[3])(void); // NULL; room for later calls

    // A member for each op of OP_LIST, such as `linear`. The operands' shapes agree, and `op` is gone on return.
    // NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a name and a type
#define LTX2_PORT_OP(KIND, name, Arguments, tensors) Ltx2Outcome (*name)(void *state, const Arguments *op);
    OP_LIST(LTX2_PORT_OP)
#undef LTX2_PORT_OP
} Ltx2Port;

#define LTX2_PORT_START .version = LTX2_PORT_VERSION, .bytes = sizeof(Ltx2Port)

// What `--device FILE.so` looks for in the file. A program that sets Ltx2Job's `port` may use any name.
extern __attribute__((visibility("default"))) const Ltx2Port ltx2_port;

#ifdef __cplusplus
}
#endif
#endif
