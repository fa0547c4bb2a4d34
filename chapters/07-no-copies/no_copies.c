// Chapter 7: kernels look their operands up where they lie, and nothing is copied to suit them.
#include "bench/instruments/report.h"
#include "pipelines/chapter.h"

// ---- Modulation stays a row for each timestep. The kernels follow each token's index to its row

static PerToken keep_by_timestep(Stream *stream, PerToken by_timestep) {
    return by_timestep;
}

static Tensor modulate_indexed(Stream *stream, NormOp norm, PerToken scale, PerToken shift) {
    norm.scale = scale.rows;
    norm.shift = shift.rows;
    norm.index = scale.index;
    return normalise(stream, norm);
}

static void add_gated_indexed(Stream *stream, Tensor x, Tensor update, PerToken gate) {
    Tensor factor = present(gate.index) ? gate.rows : repeated(gate.rows, x.rows);
    LAUNCH(stream, MULTIPLY_ADD, multiply_add, {x, update, factor, x, .index = gate.index});
}

// ---- A head is a run of columns, which attention can read and write through a stride

static Tensor leave_in_place(Stream *stream, Tensor x, int64_t heads) {
    return x;
}

static void no_copies(Recipe *recipe) {
    recipe->seams.modulation = (ModulationSeam){keep_by_timestep, modulate_indexed, add_gated_indexed};
    recipe->seams.heads = (HeadsSeam){.heads_first = false, leave_in_place, leave_in_place};
}

static void report(const Run *run, bool on, Ltx2Report *report) {
    const Counters *first = &run->counters[STAGE_1];
    REPORT_COUNTER(report, modulation_copies_per_layer,
                   named_count(first, "modulation_copies_in_blocks").value / first->layers);
}

const Chapter no_copies_chapter = {7, "no-copies", .builds_on = "nvenc", SAME_BYTES, no_copies, .report = report};
