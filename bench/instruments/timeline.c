// A timeline may have two million events, so they are printed one at a time and never held as one JSON tree.
#include "bench/instruments/timeline.h"

#include <inttypes.h>
#include <math.h>

#include "media/output_file.h"
#include "runtime/json.h"
#include "setup/job.h"

typedef struct {
    FILE *file;
    Error *error;
    int process;
    bool has_events;
} Timeline;

static cJSON *new_event(const Timeline *timeline, const char *phase, const char *name, Track track) {
    cJSON *event = cJSON_CreateObject();
    json_add_string(event, "ph", phase);
    json_add_string(event, "name", name);
    json_add_number(event, "pid", timeline->process);
    json_add_number(event, "tid", timeline->process + track + 1);
    return event;
}

static void put_event(Timeline *timeline, cJSON *event) {
    char line[256];
    if (cJSON_PrintPreallocated(event, line, sizeof line, false))
        fprintf(timeline->file, "%s\n%s", timeline->has_events ? "," : "", line);
    else
        out_of_memory(timeline->error);
    timeline->has_events = true;
    cJSON_Delete(event);
}

static void put_label(Timeline *timeline, const char *kind, Track track, const char *label) {
    cJSON *event = new_event(timeline, "M", kind, track);
    json_add_string(json_add_object(event, "args"), "name", label);
    put_event(timeline, event);
}

// Perfetto drops a span that overlaps its neighbour, which the two clocks' rounding could make it do. So each begins
// no earlier than the last one ended, and times are in eighths of a microsecond, which add up exactly.
static void put_spans(Timeline *timeline, const Trace *trace) {
    double ends[TRACKS] = {0};
    for (const TimeSpan *span = trace->spans; span < trace->spans + trace->count; span++) {
        double begin = fmax(round(span->begin * 8e6) / 8, ends[span->track]);
        ends[span->track] = fmax(round(span->end * 8e6) / 8, begin);
        cJSON *event = new_event(timeline, "X", span->name, span->track);
        json_add_number(event, "ts", begin);
        json_add_number(event, "dur", ends[span->track] - begin);
        put_event(timeline, event);
    }
}

static void put_traces(Timeline *timeline, Trace *const *traces, int count) {
    static const char *const TRACK_NAMES[TRACKS] = {"stages", "host", "stream"};
    fputs("{\"traceEvents\": [", timeline->file);
    for (int i = 0; i < count; i++) {
        timeline->process = 10 * (i + 1); // its tracks are the threads that follow it
        put_label(timeline, "process_name", TRACK_STAGES, traces[i]->title);
        for (Track track = 0; track < TRACKS; track++)
            put_label(timeline, "thread_name", track, TRACK_NAMES[track]);
        put_spans(timeline, traces[i]);
    }
    fputs("\n]}\n", timeline->file);
}

OutputFile write_timeline(const Ltx2Job *job, Trace *const *traces, int count, Error *error) {
    OutputFile output;
    if (!output_begin(&output, job->trace, error))
        return output;
    FILE *file = output_open(&output, error);
    if (file)
        put_traces(&(Timeline){.file = file, .error = error}, traces, count);
    output_close(&output, file, error);
    for (int i = 0; i < count && !failed(error); i++)
        if (traces[i]->calls > traces[i]->most_calls)
            warn(job,
                 "the trace of %s has every stage, but only the first %" PRId64 " of its %" PRId64
                 " calls. Trace a smaller job or fewer chapters to see the rest",
                 traces[i]->title, traces[i]->most_calls, traces[i]->calls);
    return output;
}
