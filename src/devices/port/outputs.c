#include "devices/port/outputs.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/op_facts.h"
#include "runtime/written.h"

// No op writes backwards, so they start at the tensor's address.
static int64_t bytes_of(const Op *op, int operand) {
    return op_reach(op, operand).count * dtype_bytes(op->tensors[operand].dtype);
}

Outputs fetch_outputs(Device *device, const Op *op, Error *error) {
    Outputs outputs = {0};
    for (int i = 0; i < op_tensor_count(op->kind) && !failed(error); i++) {
        if (op_writes(op->kind, i) && present(op->tensors[i]))
            outputs.of[i] = allocate(error, bytes_of(op, i));
        if (outputs.of[i])
            device->download(device, outputs.of[i], op->tensors[i].data, bytes_of(op, i), error);
    }
    return outputs;
}

void put_outputs_back(Device *device, const Op *op, const Outputs *outputs, Error *error) {
    for (int i = 0; i < MAX_OP_TENSORS && !failed(error); i++)
        if (outputs->of[i])
            device->upload(device, op->tensors[i].data, outputs->of[i], bytes_of(op, i), error);
}

void free_outputs(Outputs *outputs) {
    for (int i = 0; i < MAX_OP_TENSORS; i++)
        free(outputs->of[i]);
}

static double error_in(const Written *written, const char *got, const char *want) {
    double gaps = 0, got_squares = 0, want_squares = 0;
    for (int64_t done = 0; done < written->rows * written->columns;) {
        Interval run = written_run(written, done);
        for (int64_t i = run.first; i < run.first + run.count; i++) {
            double x = stored_value(got, written->dtype, i), y = stored_value(want, written->dtype, i);
            if (!isfinite(y))
                continue;
            if (!isfinite(x))
                return INFINITY;
            gaps += (x - y) * (x - y);
            got_squares += x * x;
            want_squares += y * y;
        }
        done += run.count;
    }
    return gaps > 0 ? sqrt(gaps / fmax(got_squares, want_squares)) : 0;
}

// Packed bytes and lists of blocks are not numbers that could be nearly right.
double relative_error_of(const Op *op, const Outputs *got, const Outputs *want) {
    Written written[MAX_WRITTEN];
    int count = op->kind == OP_CHOOSE_BLOCKS ? 0 : op_written(op, written);
    double worst = 0;
    for (const Written *tensor = written; tensor < written + count; tensor++)
        for (int i = 0; i < MAX_OP_TENSORS && !tensor->packed; i++)
            if (got->of[i] && op->tensors[i].data == tensor->data)
                worst = fmax(worst, error_in(tensor, got->of[i], want->of[i]));
    return worst;
}
