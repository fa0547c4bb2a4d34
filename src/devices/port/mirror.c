#include "devices/port/mirror.h"

#include "runtime/device.h"
#include "runtime/numbers.h"
#include "runtime/op_facts.h"

// The device may have more memory than the host, so the copy's pages are given back whenever it holds this much.
#define MOST_RESIDENT ((int64_t)GIB)

static int64_t offset_of(const Mirror *mirror, Tensor tensor) {
    return (int64_t)((uintptr_t)tensor.data - (uintptr_t)mirror->block);
}

// In bytes from the start of the block. Empty if the operand is absent.
static Interval span_of(const Mirror *mirror, const Op *op, int operand, Error *error) {
    Tensor tensor = op->tensors[operand];
    if (!present(tensor))
        return (Interval){0};
    Interval reach = op_reach(op, operand);
    int64_t size = dtype_bytes(tensor.dtype);
    Interval span = {offset_of(mirror, tensor) + reach.first * size, reach.count * size};
    if (span.first < 0 || span.first + span.count > mirror->bytes)
        fail(error, "an operand of a %s op lies outside the device's memory", op_name(op->kind));
    return failed(error) ? (Interval){0} : span;
}

static void *on_device(const Mirror *mirror, Interval span) {
    return (void *)((uintptr_t)mirror->block + (uintptr_t)span.first);
}

int64_t run_in_mirror(Mirror *mirror, const Op *op, Error *error) {
    Device *device = mirror->device;
    Op on_host = *op;
    int64_t moved = 0;
    for (int i = 0; i < op_tensor_count(op->kind); i++) { // outputs too, whose gaps and other rows must survive
        Interval span = span_of(mirror, op, i, error);
        if (span.count == 0)
            continue;
        device->download(device, mirror->copy + span.first, on_device(mirror, span), span.count, error);
        on_host.tensors[i].data = mirror->copy + offset_of(mirror, op->tensors[i]);
        moved += span.count;
    }
    mirror->resident_bytes = smaller(mirror->resident_bytes + moved, mirror->bytes);

    mirror->host->launch(mirror->host, &on_host, error);

    for (int i = 0; i < op_tensor_count(op->kind); i++) {
        Interval span = op_writes(op->kind, i) ? span_of(mirror, op, i, error) : (Interval){0};
        device->upload(device, on_device(mirror, span), mirror->copy + span.first, span.count, error);
        moved += span.count;
    }
    if (mirror->resident_bytes > MOST_RESIDENT) {
        drop_mapped_pages(mirror->copy, mirror->bytes);
        mirror->resident_bytes = 0;
    }
    return moved;
}
