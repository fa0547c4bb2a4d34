// The ops that move data, on a card. A copy's threads are numbered through its loops, so the host first arranges the
// loops to put neighbouring threads on neighbouring memory.
#include "kernels/shared/runs.cuh"

// The innermost loop stays, since it is the one that writes in order. The others are sorted so that whatever reads the
// same part of x runs at about the same time, and finds it in the cache. Loops that continue one another are joined.
static CopyOp arranged(const CopyOp *op) {
    CopyOp sorted = {op->out, op->x, 0}, joined = {op->out, op->x, 1, {{1, 1, 1}}};
    for (int i = 0; i < op->depth; i++) {
        int at = sorted.depth++;
        for (; i < op->depth - 1 && at > 0 && llabs(sorted.loops[at - 1].x_step) < llabs(op->loops[i].x_step); at--)
            sorted.loops[at] = sorted.loops[at - 1];
        sorted.loops[at] = op->loops[i];
    }
    for (const CopyLoop *loop = sorted.loops; loop < sorted.loops + sorted.depth; loop++) {
        CopyLoop *outer = &joined.loops[joined.depth - 1];
        bool continues = outer->out_step == loop->count * loop->out_step && outer->x_step == loop->count * loop->x_step;
        if (loop->count > 1 && (continues || outer->count == 1))
            *outer = {outer->count * loop->count, loop->out_step, loop->x_step};
        else if (loop->count > 1)
            joined.loops[joined.depth++] = *loop;
    }
    return joined;
}

// Each thread writes a run of N, and reads it in one piece or element by element.
template <int N, bool IN_ONE_PIECE> static __global__ void copy_runs(KERNEL_ARGUMENT(CopyOp) op, int64_t elements) {
    int64_t rest = thread_number() * N, to = 0, from = 0;
    if (rest >= elements)
        return;
    for (int level = op.depth - 1; level >= 0; level--) {
        int64_t outer = level > 0 ? rest / op.loops[level].count : 0, index = rest - outer * op.loops[level].count;
        to += index * op.loops[level].out_step;
        from += index * op.loops[level].x_step;
        rest = outer;
    }
    Run<N> x = IN_ONE_PIECE ? read_run<N>(op.x, 0, from) : Run<N>{};
    float out[N];
#pragma unroll
    for (int i = 0; i < N; i++)
        out[i] = IN_ONE_PIECE ? x[i] : read_one(op.x, 0, from + i * op.loops[op.depth - 1].x_step);
    write_run(op.out, 0, to, out);
}

template <int N, bool IN_ONE_PIECE> static void run_copy(Gpu *gpu, const CopyOp *given) {
    CopyOp op = arranged(given);
    int64_t elements = 1;
    for (int i = 0; i < op.depth; i++)
        elements *= op.loops[i].count;
    LAUNCH_RUNS(gpu, (copy_runs<N, IN_ONE_PIECE>), 1, elements, N, op, elements);
}

// Whether the loops go through one of the two tensors in whole, aligned runs.
static bool in_wide_runs(const CopyOp *given, bool of_out) {
    CopyOp op = arranged(given);
    Tensor tensor = of_out ? op.out : op.x;
    bool wide = (uintptr_t)tensor.data % WIDE_BYTES == 0 && op.loops[op.depth - 1].count % WIDE == 0;
    for (int i = 0; i < op.depth; i++) {
        int64_t step = of_out ? op.loops[i].out_step : op.loops[i].x_step;
        wide = wide && (i == op.depth - 1 ? step == 1 : step * dtype_bytes(tensor.dtype) % WIDE_BYTES == 0);
    }
    return wide;
}

static const char *writes_not_wide(const Gpu *gpu, const CopyOp *op) {
    return in_wide_runs(op, true) ? NULL : "scattered writes";
}

static const char *either_not_wide(const Gpu *gpu, const CopyOp *op) {
    return in_wide_runs(op, false) ? writes_not_wide(gpu, op) : "scattered reads";
}

RUNG(COPY, copy, 1, "narrow", PLAIN_CORES, takes_any, (run_copy<1, false>))
RUNG(COPY, copy, 2, "wide-writes", PLAIN_CORES, writes_not_wide, (run_copy<WIDE, false>))
RUNG(COPY, copy, 3, "wide", PLAIN_CORES, either_not_wide, (run_copy<WIDE, true>))

template <int N> static __global__ void gather_runs(KERNEL_ARGUMENT(GatherOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    Run<N> x = read_run<N>(op.table, *(const int32_t *)address_of(op.indices, m, 0), n);
    float out[N];
    for (int i = 0; i < N; i++)
        out[i] = x[i];
    write_run(op.out, m, n, out);
}

template <int N> static __global__ void fill_runs(KERNEL_ARGUMENT(FillOp) op) {
    auto [m, n] = spot_in(op.out.columns, N);
    if (m >= op.out.rows)
        return;
    float out[N];
    for (int i = 0; i < N; i++) // an I32 is stored as the f32 with the same bits
        out[i] = op.out.dtype == I32 ? float_of((uint32_t)lrintf(op.value)) : op.value;
    write_run(op.out, m, n, out);
}

NARROW_AND_WIDE_RUNGS(GATHER, gather, GatherOp, gather_runs, not_wide(op->out, op->table))
NARROW_AND_WIDE_RUNGS(FILL, fill, FillOp, fill_runs, not_wide(op->out))
