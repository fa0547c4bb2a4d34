// A decoder's tensor at 1080p has more than 2^32 elements. To try such offsets quickly, a trial's few rows are dealt
// out over as many elements.
#include "devices/port/port.h"
#include "tests/conformance/cases.h"

// The operands share one span of memory, each with its own lane of every slot.
enum { LANE_BYTES = 1 << 15, SLOT_BYTES = 8 * LANE_BYTES };

static bool is_spread(Tensor tensor) {
    return tensor.dtype == BF16 && tensor.rows > 1 && tensor.stride != 0;
}

Op spread_out(const Trial *trial, Rig rig) {
    Device *device = rig.device;
    Op far = op_in_copy(trial, rig.memory);
    device->upload(device, rig.memory, trial->image, trial->bytes, trial->error);
    for (int i = 0; i < op_tensor_count(far.kind); i++) {
        Tensor *tensor = &far.tensors[i], own = trial->op.tensors[i];
        if (!is_spread(own))
            continue;
        tensor->data = (void *)((uintptr_t)rig.memory + IMAGE_BYTES + (uintptr_t)i * LANE_BYTES);
        tensor->stride = round_up(divide_up(FAR_ELEMENTS, tensor->rows - 1), SLOT_BYTES / 2);
        for (int64_t m = 0; m < own.rows; m++)
            device->upload(device, rows_of(*tensor, m, 1).data, address_of(own, m, 0), 2 * own.columns, trial->error);
        if (far.kind == OP_COPY) // it steps by its loops
            *(i ? &far.copy.loops[0].x_step : &far.copy.loops[0].out_step) = tensor->stride;
    }
    return far;
}

static void copy_back(Device *device, Tensor near, Tensor far, Error *error) {
    CopyOp op = {near, far, 2, {{near.rows, near.stride, far.stride}, {near.columns, 1, 1}}};
    device->launch(device, &(Op){OP_COPY, .copy = op}, error);
}

static void download_rows(Device *device, Tensor near, Tensor far, Error *error) {
    for (int64_t m = 0; m < near.rows; m++)
        device->download(device, address_of(near, m, 0), rows_of(far, m, 1).data, 2 * near.columns, error);
}

// A port may have no copy op, and the emulator takes long over each download.
char *gathered_in(const Trial *trial, Rig rig, const Op *far) {
    Device *device = rig.device;
    char *copy = copy_of(trial, trial->image);
    if (!copy)
        return NULL;
    for (int i = 0; i < op_tensor_count(far->kind) && !is_port(device); i++)
        if (op_writes(far->kind, i) && is_spread(trial->op.tensors[i]))
            copy_back(device, in_copy(trial, trial->op.tensors[i], rig.memory), far->tensors[i], trial->error);
    device->download(device, copy, rig.memory, trial->bytes, trial->error);
    for (int i = 0; i < op_tensor_count(far->kind) && is_port(device); i++)
        if (op_writes(far->kind, i) && is_spread(trial->op.tensors[i]))
            download_rows(device, in_copy(trial, trial->op.tensors[i], copy), far->tensors[i], trial->error);
    return copy;
}
