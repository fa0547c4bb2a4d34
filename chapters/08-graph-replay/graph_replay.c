// Chapter 8: every step of a stage launches the same ops on the same addresses, so one step is recorded, and replayed
// with each step's sigmas put where it will look for them.
#include "bench/instruments/report.h"
#include "pipelines/chapter.h"
#include "runtime/graph.h"

typedef struct {
    bool exists;
    Graph graph;
    Velocities velocities; // where each replay leaves them
} Recording;

static void record_step(Recording *recording, const Sampler *sampler, Resting resting, Tensor sigmas, bool waits) {
    begin_capture(sampler->stream, &recording->graph);
    recording->velocities = predict_velocities(sampler, resting, sigmas);
    if (!waits) // a wait cannot be recorded, and neither can what needs its answer
        advance(sampler, (Sigmas){.on_device = sigmas}, &recording->velocities);
    end_capture(sampler->stream);
    recording->exists = true;
}

static void denoise_by_replay(const Sampler *sampler, SigmaSeam sigmas) {
    Stream *stream = sampler->stream;
    Tensor schedule = upload_schedule(sampler), current = new_tensor(stream, F32, 1, 2);
    Recording recordings[KINDS_OF_STEP] = {0}; // only the first is needed, unless guidance skips steps

    for (int i = 0; i < sampler->schedule.steps; i++) {
        Resting resting = resting_in_step(sampler, i);
        Recording *recording = &recordings[resting];
        if (!recording->exists)
            record_step(recording, sampler, resting, current, sigmas.waits);

        Sigmas step = sigmas.of_step(sampler, schedule, i);
        begin_step(sampler, i);
        copy_into(stream, current, step.on_device);
        replay(stream, &recording->graph);
        if (sigmas.waits)
            advance(sampler, step, &recording->velocities);
        end_step(sampler, i);
    }
    for (int kind = 0; kind < KINDS_OF_STEP; kind++)
        free_graph(stream, &recordings[kind].graph);
}

static void graph_replay(Recipe *recipe) {
    recipe->denoise = denoise_by_replay;
}

static void report(const Run *run, bool on, Ltx2Report *report) {
    REPORT_COUNTER(report, host_launches_per_step, run->counters[STAGE_1].loop_launches / run->counters[STAGE_1].steps);
}

const Chapter graph_replay_chapter = {8,          "graph-replay", .builds_on = "no-copies",
                                      SAME_BYTES, graph_replay,   .report = report};
