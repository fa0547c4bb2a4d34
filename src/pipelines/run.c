#include "pipelines/run.h"

#include <math.h>
#include <stdlib.h>

#include "devices/port/port.h"
#include "runtime/counters.h"
#include "runtime/locale.h"
#include "setup/job.h"
#include "weights/integrity.h"

_Static_assert((int)STAGES == (int)LTX2_STAGES, "the report has a row for each stage");

const char *stage_name(Stage stage) {
    static const char *const NAMES[STAGES] = {"load",   "text",   "stage1", "upscale",
                                              "stage2", "decode", "audio",  "encode"};
    return NAMES[stage];
}

void run_open(Run *run, const Plan *plan, Device *device, int64_t frames, Error *error) {
    *run = (Run){.plan = plan, .device = device, .error = error, .stage_began = seconds_now()};
    run->clip = grid_of(frames, plan->job.height, plan->job.width);
    run->noise = (Noise){plan->job.seed, plan->noise, 0};
    run->record = record_open(&run->stream, plan->job.dump != NULL, error);
}

void run_close(Run *run) {
    for (PromptKind kind = POSITIVE; kind < PROMPT_KINDS; kind++)
        for (Modality modality = VIDEO; modality < MODALITIES; modality++)
            free(run->contexts[kind][modality]);
    record_close(&run->record);
}

static void pass_on_device_warning(const Run *run) {
    char *warning = run->plan->device->warning;
    if (*warning && !failed(run->error))
        warn(&run->plan->job, "%s", warning);
    *warning = '\0';
}

// ---- Time

void begin_stage(Run *run, Stage stage) {
    wait_for_device(&run->stream);
    pass_on_device_warning(run);
    double now = seconds_now();
    run->seconds[run->stage] += now - run->stage_began - run->stream.load_seconds;
    run->seconds[STAGE_LOAD] += run->stream.load_seconds;
    run->stream.load_seconds = 0;
    run->stream.counters = &run->counters[stage];
    run->stage = stage;
    run->stage_began = now;
    mark_place(&run->stream, AT_STAGE, stage_name(stage));
    trace_stage(run->trace, stage_name(stage), run->error);
}

// In FLOPs, with rough prices for what is not arithmetic. They only shape the progress bar.
double work_done(const Run *run) {
    const double per_byte = 10, per_launch = 2e5, per_encoded_pixel = 2e3;
    double work = per_encoded_pixel * (double)(run->frames_delivered * run->clip.height * run->clip.width);
    for (const Counters *stage = run->counters; stage < run->counters + STAGES; stage++)
        work += (double)stage->flops + per_byte * (double)stage->bytes + per_launch * (double)stage->launches;
    return work;
}

void report_progress(Run *run) {
    const Ltx2Job *job = &run->plan->job;
    run->last_progress = seconds_now();
    check_files(run);
    if (!job->on_progress || failed(run->error))
        return;
    Ltx2Progress progress = {stage_name(run->rehearses ? STAGE_LOAD : run->stage),
                             run->total_work > 0 ? fmin(work_done(run) / run->total_work, 1) : 0,
                             (run->writing && !run->rehearses) || job->dump_ops};
    if (!CALL_HOST(job->on_progress(&progress, job->context)))
        cancel(run->error);
}

static void report_now_and_then(void *context) {
    Run *run = context;
    if (run->sink && run->sink->check)
        run->sink->check(run->sink);
    if (seconds_now() - run->last_progress > 0.05)
        report_progress(run);
}

MemoryUse run_phase(Run *run, void (*phase)(Run *run), int64_t device_bytes) {
    Stream *stream = &run->stream;
    *stream = stream_open(run->device, run->plan->precision, device_bytes, &run->counters[run->stage], run->error);
    stream->after_launch = report_now_and_then;
    stream->context = run;
    stream->watcher = run->watcher;
    if (healthy(stream))
        phase(run);
    begin_stage(run, STAGE_LOAD);
    check_files(run);
    MemoryUse use = {stream->arena.high_water, stream->host_high_water + run->record.bytes};
    stream_close(stream);
    return use;
}

// ---- Damage

void check_files(Run *run) {
    const Plan *plan = run->plan;
    Error change = {0};
    for (CheckpointKind part = 0; part < PARTS; part++)
        if (plan->parts.of[part] && !run->released[part])
            check_unchanged(&plan->parts.of[part]->file, &change);
    for (int i = 0; i < plan->loras.count && !run->released[PART_TRANSFORMER]; i++)
        check_unchanged(&plan->loras.each[i].file->file, &change);
    if (plan->noise)
        check_unchanged(&plan->noise->file, &change);
    if (failed(&change) && run->error->status != STATUS_CANCELLED)
        *run->error = change;
}

bool check_finite(Run *run, const float *values, int64_t count, Stage stage, const char *what) {
    bool finite = true;
    for (int64_t i = 0; values && i < count; i++)
        finite &= isfinite(values[i]) != 0;
    const char *remedy = is_port(run->device)
                             ? "Test the port with 'ltx2 conformance'. If it passes, add --port-tolerance 0.005"
                             : "A checkpoint may be damaged: compare its SHA-256 with the published one";
    return finite ||
           fail(run->error, "stage '%s' produced a NaN or an infinity in %s. %s", stage_name(stage), what, remedy);
}

const float *fetch_finite(Run *run, Tensor tensor, const char *what) {
    const float *values = download(&run->stream, tensor);
    return check_finite(run, values, tensor.rows * tensor.columns, run->stage, what) ? values : NULL;
}
