// The tracing device, round a mock whose queue keeps a clock of its own, and the timeline of a real job.
#include <stddef.h>

#include "ladder.h"
#include "runtime/numbers.h"
#include "weights/config.h"

// ---- A queue in which the nth launch takes n seconds, and a graph half of one

static struct {
    Device *device;
    double clock, marks[DEVICE_MARKS];
    int launches, reads, graphs;
} queue;

static void launch_slowly(Device *device, const Op *op, Error *error) {
    queue.clock += device == queue.device ? ++queue.launches : 0;
}

static void mark(Device *device, int number, Error *error) {
    if (device != queue.device || number < 0 || number >= DEVICE_MARKS)
        fail(error, "there is no mark %d", number);
    else
        queue.marks[number] = queue.clock;
}

static double seconds_between(Device *device, int from, int to, Error *error) {
    queue.reads++;
    return queue.marks[to] - queue.marks[from];
}

static void *build_graph(Device *device, const Op *ops, int64_t count, Error *error) {
    queue.graphs += device == queue.device;
    return &queue.graphs;
}

static void launch_graph(Device *device, void *graph, Error *error) {
    queue.clock += device == queue.device && graph == &queue.graphs ? 0.5 : 0;
}

static void free_graph(Device *device, void *graph) {
    queue.graphs -= device == queue.device && graph == &queue.graphs;
}

static Trace *trace_queue(int64_t most_calls, Error *error) {
    Device *device = queue.device = dry_open(error);
    device->launch = launch_slowly;
    device->mark = mark;
    device->seconds_between = seconds_between;
    device->build_graph = build_graph;
    device->launch_graph = launch_graph;
    device->free_graph = free_graph;
    return trace_open(device, "mock", most_calls, error);
}

static void close_both(Trace *trace, const Error *error) {
    ASSERT_OK(error);
    trace->device.close(&trace->device);
    queue.device->close(queue.device);
}

TEST(the_stream_has_the_queues_times, .runs = 2) {
    int launches = _i ? 2 * MARK_PAIRS + 5 : MARK_PAIRS, seen = 0;
    Error error = {0};
    Trace *trace = trace_queue(TIMELINE_CALLS, &error);
    double due = trace->anchored_at;
    for (int i = 0; i < launches; i++)
        trace->device.launch(&trace->device, &(Op){.kind = OP_NORM}, &error);
    ck_assert_int_eq(queue.reads > 0, _i); // reading a mark waits, so it is put off while there are marks to spare
    trace->device.wait(&trace->device, &error);

    for (const TimeSpan *span = trace->spans; span < trace->spans + trace->count; span++) {
        if (span->track != TRACK_STREAM)
            continue;
        ck_assert(fabs(span->begin - due) < 1e-6 && fabs(span->end - span->begin - ++seen) < 1e-6);
        due = span->end;
    }
    ck_assert_int_eq(seen, launches);
    ck_assert_str_eq(trace->spans[trace->count - 1].name, "wait");
    close_both(trace, &error);
}

TEST(a_graph_is_one_span_and_a_download_sets_the_clock) {
    Error error = {0};
    Trace *trace = trace_queue(TIMELINE_CALLS, &error);
    Device *device = &trace->device;
    device->launch(device, &(Op){.kind = OP_NORM}, &error);
    device->download(device, NULL, NULL, 0, &error);
    void *graph = device->build_graph(device, NULL, 0, &error);
    device->launch_graph(device, graph, &error);
    device->free_graph(device, graph);
    device->wait(device, &error);

    ck_assert(trace->count == 8 && queue.graphs == 0);
    TimeSpan download = trace->spans[2], built = trace->spans[4], replayed = trace->spans[6];
    ck_assert(strcmp(replayed.name, "graph") == 0 && replayed.track == TRACK_STREAM);
    ck_assert(replayed.begin >= download.end && replayed.begin <= built.begin);
    ck_assert_double_eq_tol(replayed.end - replayed.begin, 0.5, 1e-9);
    close_both(trace, &error);
}

// One that was copied would be given the trace in place of its own device.
TEST(every_call_of_a_device_is_wrapped) {
    Error error = {0};
    Device *dry = dry_open(&error), inner;
    memset(&inner, 0x5a, sizeof inner);
    inner.wait = dry->wait;
    inner.mark = NULL;
    Trace *trace = trace_open(&inner, "mock", 0, &error);
    const void *copied = (const void *)0x5a5a5a5a5a5a5a5a;
    for (size_t at = offsetof(Device, available_bytes); at < sizeof(Device); at += sizeof copied)
        ck_assert_msg(memcmp((char *)&trace->device + at, &copied, sizeof copied) != 0,
                      "trace.c does not pass on the call at byte %zu of Device", at);
    trace->device.close(&trace->device);
    dry->close(dry);
}

TEST(past_the_limit_only_stages_are_kept) {
    Error error = {0};
    Trace *trace = trace_queue(3, &error);
    for (int i = 0; i < 10; i++)
        trace->device.launch(&trace->device, &(Op){.kind = OP_NORM}, &error);
    trace_stage(trace, "late", &error);
    trace->device.wait(&trace->device, &error);
    trace_stage(trace, NULL, &error);
    ck_assert(queue.launches == 10 && trace->count == 2 * 3 + 1);

    const char *warning = "";
    Ltx2Job job = {.trace = scratch_path("a.json"), .on_warning = gather_warning, .context = &warning};
    OutputFile file = write_timeline(&job, &trace, 1, &error);
    output_end(&file, &error);
    assert_words(warning, "the first 3 of its 11 calls");
    assert_words(read_text(scratch_path("a.json")), "\"late\"|\"dur\":3000000}");
    close_both(trace, &error);
}

// ---- Real jobs

static bool is_an_op(const char *name) {
    bool found = false;
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        found |= strcmp(name, op_name(kind)) == 0;
    return found;
}

// Checks one process of the timeline against the report of its run.
static void check_timeline(const cJSON *timeline, int process, const cJSON *report) {
    const char *stages = "";
    int64_t launches[TRACKS] = {0}, downloads = 0, overlaps = 0;
    double ends[TRACKS] = {0};
    const cJSON *event;
    cJSON_ArrayForEach(event, json_at(timeline, "traceEvents")) {
        if (number_at(event, "pid") != process || strcmp(string_at(event, "ph"), "X") != 0)
            continue;
        Track track = (Track)(number_at(event, "tid") - process - 1);
        const char *name = string_at(event, "name");
        overlaps += number_at(event, "ts") < ends[track];
        ends[track] = number_at(event, "ts") + number_at(event, "dur");
        launches[track] += is_an_op(name);
        downloads += track == TRACK_HOST && strcmp(name, "download") == 0;
        stages = track == TRACK_STAGES ? text("%s %s", stages, name) : stages;
    }
    assert_words(stages, " load text load|stage1 upscale stage2 audio decode encode");
    ck_assert_int_eq(overlaps, 0);
    ck_assert_int_eq(launches[TRACK_HOST], counter(report, "launches"));
    ck_assert_int_eq(launches[TRACK_STREAM], launches[TRACK_HOST]);
    ck_assert_int_gt(downloads, counter(report, "loop_host_syncs"));
}

TEST(a_timeline_holds_every_launch_and_changes_no_byte) {
    assert_outcome(run_ladder("--chapters 1-2 --gate-only --report a.json --trace ladder.json"), 0, "The gate holds");
    Results results = all_results(read_json(scratch_path("a.json")));
    const cJSON *timeline = read_json(scratch_path("ladder.json"));
    for (int i = 0; i < 2; i++)
        check_timeline(timeline, 10 * (i + 1), entry_at(results, i));

    const cJSON *report = report_of_job(TINY_JOB " --chapter 8 --decoder conv --frame-rate 240 --trace '%s'",
                                        scratch_path("generate.json"));
    check_timeline(read_json(scratch_path("generate.json")), 10, report);
    ck_assert_str_eq(digests_of(report), digests_of(entry_at(results, 0)));
}
