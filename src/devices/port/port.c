#include "devices/port/port.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "devices/port/load.h"
#include "devices/port/mirror.h"
#include "devices/port/outputs.h"
#include "runtime/arena.h"
#include "runtime/json.h"
#include "runtime/op_facts.h"
#include "runtime/text.h"

_Static_assert((int)OP_KINDS <= (int)LTX2_MAX_OPS, "the report has a row for each op");

typedef struct {
    Device device;
    Ltx2Port calls;
    void *library;
    bool is_open;
    Device *host;
    Mirror mirror;
    double tolerance;
    Ltx2PortUse use; // with `ops` by kind
    char reason[LTX2_REASON_SIZE];
} Port;

// ---- What the port says

// Its words go to a terminal and into JSON. They are cut first, since that may split a character.
static void copy_printable(char *to, size_t room, const char *from, Error *error) {
    snprintf(to, room, "%s", from);
    char *printable = legible(to, error);
    snprintf(to, room, "%s", printable ? printable : "?");
    free(printable);
}

static bool succeeded(const Port *port, Ltx2Outcome outcome, const char *call, Error *error) {
    char what[1024];
    if (!outcome.failed && !outcome.declined)
        return true;
    copy_printable(what, sizeof what, outcome.failed ? outcome.failed : outcome.declined, error);
    return fail(error, "the port %s failed in %s: %s", port->use.name, call, what);
}

#define CALL(port, error, call, ...)                                                                                   \
    (!failed(error) && succeeded(port, (port)->calls.call((port)->calls.state, ##__VA_ARGS__), #call, error))

// ---- Memory

static int64_t available_bytes(Device *device) {
    Port *port = (Port *)device;
    if (device->shares_host_memory)
        return port->host->available_bytes(port->host);
    return port->calls.available_bytes ? port->calls.available_bytes(port->calls.state) : UNSTATED_BYTES;
}

static void *reserve(Device *device, int64_t bytes, Error *error) {
    Port *port = (Port *)device;
    device->wait(device, error);
    void *on_host = failed(error) ? NULL : port->host->reserve(port->host, bytes, error), *block = NULL;
    if (device->shares_host_memory || !CALL(port, error, reserve, larger(bytes, 1), &block))
        return on_host;
    if (!block || (uintptr_t)block % ARENA_ALIGNMENT != 0)
        fail(error, "the port %s reserved a block at %#" PRIxPTR ". Its address must be a multiple of %d, and not 0",
             port->use.name, (uintptr_t)block, ARENA_ALIGNMENT);
    port->mirror = (Mirror){device, port->host, block, on_host, .bytes = bytes};
    return block;
}

static void upload(Device *device, void *to, const void *from, int64_t bytes, Error *error) {
    Port *port = (Port *)device;
    if (device->shares_host_memory)
        port->host->upload(port->host, to, from, bytes, error);
    else if (bytes > 0)
        (void)CALL(port, error, upload, to, from, bytes);
}

static void download(Device *device, void *to, const void *from, int64_t bytes, Error *error) {
    Port *port = (Port *)device;
    if (device->shares_host_memory)
        port->host->download(port->host, to, from, bytes, error);
    else if (bytes > 0)
        (void)CALL(port, error, download, to, from, bytes);
}

static void wait_for_queue(Device *device, Error *error) {
    Port *port = (Port *)device;
    if (port->calls.wait)
        (void)CALL(port, error, wait);
}

// ---- Ops

bool port_has(const Device *device, OpKind kind) {
    const Ltx2Port *calls = &((const Port *)device)->calls;
#define HAS(KIND, name, Arguments, tensors) calls->name != NULL,
    return (const bool[]){OP_LIST(HAS)}[kind];
}

static Ltx2Outcome call_op(const Ltx2Port *calls, const Op *op) {
    switch (op->kind) {
#define CALL_OP(KIND, name, Arguments, tensors)                                                                        \
    case OP_##KIND: return calls->name ? calls->name(calls->state, &op->name) : ltx2_decline("not implemented");
        OP_LIST(CALL_OP)
    case OP_KINDS: break;
    }
    return ltx2_fail("there is no such op");
}

const char *offer_to_port(Device *device, const Op *op, Error *error) {
    Port *port = (Port *)device;
    Ltx2Outcome outcome = failed(error) ? ltx2_done() : call_op(&port->calls, op);
    if (outcome.failed || !outcome.declined) {
        succeeded(port, outcome, op_name(op->kind), error);
        return NULL;
    }
    copy_printable(port->reason, sizeof port->reason, outcome.declined, error);
    return port->reason;
}

void add_reason(char *reasons, const char *reason) {
    static const char MORE[] = "; ...";
    size_t used = strlen(reasons);
    if (strstr(reasons, reason) || strstr(reasons, MORE))
        return;
    bool fits = used + strlen("; ") + strlen(reason) + sizeof MORE <= LTX2_REASON_SIZE;
    snprintf(reasons + used, LTX2_REASON_SIZE - used, "%s%s", used ? "; " : "", fits || !used ? reason : "...");
}

// Returns the bytes that were moved.
static int64_t run_on_reference(Port *port, const Op *op, Error *error) {
    if (!port->device.shares_host_memory)
        return run_in_mirror(&port->mirror, op, error);
    port->host->launch(port->host, op, error);
    return 0;
}

// The job goes on from the reference's result, so no call inherits the rounding errors of those before it.
static void hold_to_reference(Port *port, const Op *op, const Outputs *before, Error *error) {
    Outputs got = fetch_outputs(&port->device, op, error);
    put_outputs_back(&port->device, op, before, error);
    if (!failed(error))
        run_on_reference(port, op, error);
    Outputs want = fetch_outputs(&port->device, op, error);
    double off = failed(error) ? 0 : relative_error_of(op, &got, &want);
    port->use.worst_error = fmax(port->use.worst_error, off);
    if (off > port->tolerance)
        fail(error, "the port %s has a relative error of %.2g in %s, which is above --port-tolerance. Its operands: %s",
             port->use.name, off, op_name(op->kind), list_operands(op).text);
    free_outputs(&got);
    free_outputs(&want);
}

static void launch(Device *device, const Op *op, Error *error) {
    Port *port = (Port *)device;
    Ltx2PortOp *use = &port->use.ops[op->kind];
    bool is_held = port->tolerance > 0 && port_has(device, op->kind);
    Outputs before = is_held ? fetch_outputs(device, op, error) : (Outputs){0};
    const char *why_not = offer_to_port(device, op, error);
    use->flops += op_flops(op);
    use->bytes += op_bytes(op);
    *(why_not ? &use->on_reference : &use->on_port) += 1;
    if (why_not) {
        add_reason(use->why, why_not);
        port->use.moved_bytes += run_on_reference(port, op, error);
    } else if (is_held) {
        hold_to_reference(port, op, &before, error);
    }
    free_outputs(&before);
}

void set_port_tolerance(Device *device, double tolerance) {
    ((Port *)device)->tolerance = tolerance;
}

Ltx2PortUse take_port_use(Device *device) {
    Port *port = (Port *)device;
    Ltx2PortUse *kept = &port->use, use = {.moved_bytes = kept->moved_bytes};
    use.worst_error = port->tolerance > 0 ? kept->worst_error : NAN;
    memcpy(use.name, kept->name, sizeof use.name);
    for (OpKind kind = 0; kind < OP_KINDS; kind++) {
        kept->ops[kind].name = op_name(kind);
        if (kept->ops[kind].on_port + kept->ops[kind].on_reference > 0)
            use.ops[use.op_count++] = kept->ops[kind];
        kept->ops[kind] = (Ltx2PortOp){0};
    }
    kept->moved_bytes = 0;
    kept->worst_error = 0;
    return use;
}

// ---- Opening and closing

static void close_device(Device *device) {
    Port *port = (Port *)device;
    if (port->is_open && port->calls.close)
        port->calls.close(port->calls.state);
    unload_port(port->library);
    free(port);
}

bool is_port(const Device *device) {
    return strcmp(device->name, "port") == 0;
}

const char *port_name(const Device *device) {
    return ((const Port *)device)->use.name;
}

static bool start(Port *port, const Ltx2Port *given, const char *path, Error *error) {
    char source[1024] = "the job's port";
    if (!given) {
        snprintf(source, sizeof source, "--device %s", path);
        given = load_port(path, &port->library, error);
    }
    if (given)
        port->calls = checked_port(given, source, error);
    if (!given || failed(error))
        return false;
    copy_printable(port->use.name, sizeof port->use.name, port->calls.name, error);
    return !port->calls.open || succeeded(port, port->calls.open(&port->calls.state), "open", error);
}

// Its name is always "port", so that one which calls itself "cuda" is not taken for that device.
Device *port_open(const Ltx2Port *given, const char *path, Device *host, Error *error) {
    Port *port = failed(error) ? NULL : allocate(error, sizeof *port);
    if (!port)
        return NULL;
    port->host = host;
    port->is_open = start(port, given, path, error);
    port->device = (Device){.name = "port",
                            .computes = true,
                            .shares_host_memory = !port->calls.reserve,
                            .available_bytes = available_bytes,
                            .reserve = reserve,
                            .upload = upload,
                            .download = download,
                            .launch = launch,
                            .wait = wait_for_queue,
                            .close = close_device};
    if (port->is_open)
        return &port->device;
    close_device(&port->device);
    return NULL;
}
