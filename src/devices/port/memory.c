// A port's memory. The library wants one range of addresses, and a port may give several blocks that lie anywhere. So
// the library is given a mirror, which is a range of the host's addresses, and each call is translated to the block
// that stands behind that part of the range. The arena never lets a tensor straddle two blocks.
//
// The mirror takes no memory until the reference has to run an op. The operands are then copied to their places in it,
// so views, rings and operands that overlap need no thought: they lie as they did on the port.
//
// A port that works on the host's memory has no blocks, and uses the mirror itself.
#include <inttypes.h>
#include <stdlib.h>

#include "devices/port/internal.h"
#include "runtime/arena.h"

// The port may have more memory than the host, so the mirror's pages are given back whenever it holds this much.
#define MOST_RESIDENT ((int64_t)GIB)

// ---- Addresses

static bool lies_in(const void *address, const void *start, int64_t bytes) {
    return (uintptr_t)address - (uintptr_t)start < (uintptr_t)bytes;
}

// The port's address for these bytes of the mirror.
static void *translate(const Port *port, const char *start, int64_t bytes, Error *error) {
    if (port->device.shares_host_memory)
        return (void *)start;
    for (int64_t i = 0; i < port->block_count; i++) {
        PortBlock block = port->blocks[i];
        if (lies_in(start, block.mirror, block.bytes - bytes + 1) && bytes <= block.bytes)
            return (void *)((uintptr_t)block.on_port + (uintptr_t)(start - block.mirror));
    }
    fail(error, "a tensor of %" PRId64 " bytes does not lie within one block of the port %s", bytes, port->use.name);
    return NULL;
}

typedef struct {
    char *start;
    int64_t bytes; // 0 if the operand is absent
} Span;

static Span span_of(const Op *op, int operand) {
    Tensor tensor = op->tensors[operand];
    Interval reach = present(tensor) ? op_reach(op, operand) : (Interval){0};
    return (Span){shifted(tensor, reach.first).data, reach.count * dtype_bytes(tensor.dtype)};
}

Op op_on_port(const Port *port, const Op *op, Error *error) {
    Op translated = *op;
    for (int i = 0; i < op_tensor_count(op->kind); i++) {
        Span span = span_of(op, i);
        if (span.bytes == 0)
            continue;
        uintptr_t start = (uintptr_t)translate(port, span.start, span.bytes, error);
        translated.tensors[i].data = (void *)(start + (uintptr_t)((char *)op->tensors[i].data - span.start));
    }
    return translated;
}

// ---- Transfers

static void upload(Device *device, void *to, const void *from, int64_t bytes, Error *error) {
    Port *port = (Port *)device;
    void *on_port = bytes > 0 && !failed(error) ? translate(port, to, bytes, error) : NULL;
    if (device->shares_host_memory)
        port->host->upload(port->host, to, from, bytes, error);
    else if (on_port)
        (void)CALL(port, error, upload, on_port, from, bytes);
}

static void download(Device *device, void *to, const void *from, int64_t bytes, Error *error) {
    Port *port = (Port *)device;
    const void *on_port = bytes > 0 && !failed(error) ? translate(port, from, bytes, error) : NULL;
    if (device->shares_host_memory)
        port->host->download(port->host, to, from, bytes, error);
    else if (on_port)
        (void)CALL(port, error, download, to, on_port, bytes);
}

int64_t run_on_reference(Port *port, const Op *op, Error *error) {
    if (port->resident_bytes > MOST_RESIDENT) {
        for (int64_t i = 0; i < port->block_count; i++)
            drop_mapped_pages(port->blocks[i].mirror, port->blocks[i].bytes);
        port->resident_bytes = 0;
    }
    int operands = port->device.shares_host_memory ? 0 : op_tensor_count(op->kind);
    int64_t moved = 0;
    for (int i = 0; i < operands; i++) { // outputs too, whose gaps and other rows must survive
        Span span = span_of(op, i);
        download(&port->device, span.start, span.start, span.bytes, error);
        moved += span.bytes;
    }
    port->resident_bytes = smaller(port->resident_bytes + moved, port->arena_bytes + port->kept_bytes);

    port->host->launch(port->host, op, error);

    for (int i = 0; i < operands; i++) {
        Span span = op_writes(op->kind, i) ? span_of(op, i) : (Span){0};
        upload(&port->device, span.start, span.start, span.bytes, error);
        moved += span.bytes;
    }
    return moved;
}

// ---- Blocks

static void add_block(Port *port, PortBlock block, Error *error) {
    if (!MAKE_ROOM(error, port->blocks, port->block_count, port->block_capacity) ||
        !(port->calls.allocate ? CALL(port, error, allocate, block.bytes, &block.on_port)
                               : CALL(port, error, reserve, block.bytes, &block.on_port)))
        return;
    if (block.on_port)
        port->blocks[port->block_count++] = block;
    if (!block.on_port || (uintptr_t)block.on_port % ARENA_ALIGNMENT != 0)
        fail(error, "the port %s reserved a block at %#" PRIxPTR ". Its address must be a multiple of %d, and not 0",
             port->use.name, (uintptr_t)block.on_port, ARENA_ALIGNMENT);
}

static void free_range(Port *port, void *mirror, int64_t bytes) {
    for (int64_t i = port->block_count - 1; i >= 0 && mirror; i--) {
        PortBlock block = port->blocks[i];
        if (!lies_in(block.mirror, mirror, bytes))
            continue;
        if (port->calls.release) { // a download empties the queue, even of a port that has no `wait`
            download(&port->device, &(char){0}, block.mirror, 1, &(Error){0});
            port->calls.release(port->calls.state, block.on_port);
        }
        port->blocks[i] = port->blocks[--port->block_count];
    }
    port->host->release(port->host, mirror, bytes);
}

// A range of the mirror, with as few blocks behind it as the port allows.
static void *new_range(Port *port, int64_t bytes, Error *error) {
    char *mirror = failed(error) ? NULL : port->host->allocate(port->host, bytes, error);
    int64_t most = port->device.largest_block ? port->device.largest_block : bytes;
    for (int64_t at = 0; at < bytes && !port->device.shares_host_memory && !failed(error); at += most)
        add_block(port, (PortBlock){mirror + at, .bytes = smaller(most, bytes - at)}, error);
    if (!failed(error))
        return mirror;
    free_range(port, mirror, bytes);
    return NULL;
}

static void *reserve(Device *device, int64_t bytes, Error *error) {
    Port *port = (Port *)device;
    device->wait(device, error);
    free_range(port, port->arena, port->arena_bytes);
    port->arena_bytes = larger(bytes, 1);
    return port->arena = new_range(port, port->arena_bytes, error);
}

// The store asks for more than the largest block only if a single weight needs it.
static void *allocate_kept(Device *device, int64_t bytes, Error *error) {
    Port *port = (Port *)device;
    void *mirror = check_block_size(bytes, device->largest_block, error) ? new_range(port, bytes, error) : NULL;
    port->kept_bytes += mirror ? bytes : 0;
    return mirror;
}

static void release_kept(Device *device, void *mirror, int64_t bytes) {
    Port *port = (Port *)device;
    free_range(port, mirror, bytes);
    port->kept_bytes -= bytes;
}

static int64_t available_bytes(Device *device) {
    Port *port = (Port *)device;
    if (device->shares_host_memory)
        return port->host->available_bytes(port->host);
    return (port->calls.available_bytes ? port->calls.available_bytes(port->calls.state) : UNSTATED_BYTES) -
           port->kept_bytes;
}

// ---- Constant weights

static bool same_weight(Tensor a, Tensor b) {
    return a.data == b.data && a.dtype == b.dtype && a.rows == b.rows && a.columns == b.columns;
}

// The port hears only of changes, so its marks and unmarks come in pairs. Two synthetic weights may be the very same
// tensor. The first to go then ends the mark of both, which costs the port speed, and never gives it stale bytes.
static void mark_constant(Device *device, Tensor weight, bool constant, Error *error) {
    Port *port = (Port *)device;
    int64_t at = port->constant_count - 1;
    while (at >= 0 && !same_weight(port->constants[at], weight))
        at--;
    if (constant == (at >= 0) || (constant && failed(error))) // an unmark is passed on even after a failure
        return;
    Tensor on_port = weight;
    on_port.data = translate(port, weight.data, tensor_bytes(weight), error);
    if (!constant) {
        port->calls.unmark_constant(port->calls.state, &on_port);
        port->constants[at] = port->constants[--port->constant_count];
    } else if (MAKE_ROOM(error, port->constants, port->constant_count, port->constant_capacity) &&
               CALL(port, error, mark_constant, &on_port)) {
        port->constants[port->constant_count++] = weight;
    }
}

// ---- Opening and closing

void open_port_memory(Port *port, Error *error) {
    const Ltx2Port *calls = &port->calls;
    Device *device = &port->device;
    device->shares_host_memory = !calls->upload;
    device->available_bytes = available_bytes;
    device->reserve = reserve;
    device->upload = upload;
    device->download = download;
    device->mark_constant = calls->mark_constant ? mark_constant : NULL;
    if (calls->allocate || device->shares_host_memory) { // a port with one block has nowhere to keep weights
        device->allocate = allocate_kept;
        device->release = release_kept;
    }
    int64_t largest = calls->largest_block ? calls->largest_block(calls->state) : 0;
    if (calls->largest_block && largest < ARENA_ALIGNMENT)
        fail(error, "the port %s says that its largest block is %" PRId64 " bytes. It must be at least %d",
             port->use.name, largest, ARENA_ALIGNMENT);
    device->largest_block = largest - largest % ARENA_ALIGNMENT;
}

void close_port_memory(Port *port) {
    free_range(port, port->arena, port->arena_bytes);
    free(port->blocks);
    free(port->constants);
}
