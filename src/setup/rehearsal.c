// ltx2_generate. Every job is rehearsed on the dry device first. That takes a moment, meets every setting and tensor
// that the real run will, and gives its memory and work, so that a job that is bound to fail is refused at the start.
#include "setup/rehearsal.h"

#include <inttypes.h>
#include <stdio.h>

#include "bench/instruments/op_dump.h"
#include "bench/instruments/op_pattern.h"
#include "bench/instruments/timeline.h"
#include "devices/port/port.h"
#include "generate.h"
#include "runtime/counters.h"
#include "runtime/locale.h"
#include "runtime/numbers.h"
#include "setup/devices.h"
#include "setup/job.h"
#include "setup/offers.h"
#include "setup/report.h"
#include "weights/synthetic.h"

#define UNLIMITED (INT64_MAX / 2)

typedef struct {
    MemoryUse prompt, clip;
    int64_t peak_bytes; // with the weights
    double work;
    const char *remedy; // for what takes the most memory
    Sound sound;        // its length and its rate
    int64_t dump_bytes;
} Needs;

static const char *remedy_for_decoder(const Plan *plan) {
    if (plan->recipe.has_no_tiles)
        return plan->job.decode_chunk > 1 ? ", or a shorter --decode-chunk"
                                          : ", or decode in tiles through --without whole-frame";
    return plan->tiling.off ? ", or drop --no-decode-tiles" : ", or decode in smaller tiles with --decode-tile";
}

// Weights take the host's memory only if they were quantized on load. Otherwise they stay mapped.
static const char *remedy_for_weights(const Run *run) {
    const Int8Counters *int8 = &run->counters[STAGE_1].int8;
    if (run->device->shares_host_memory)
        return int8->quantized_layers > 0 ? ", or use the released INT8 files, which can stay on disk" : NULL;
    return int8->products == 0 ? ", or halve the weights through --with int8-weights" : NULL;
}

static const char *remedy_for(const Run *run) {
    const Counters *decode = &run->counters[STAGE_DECODE];
    int64_t mask_bytes = larger(run->counters[STAGE_1].mask_bytes, run->counters[STAGE_2].mask_bytes);
    const struct {
        int64_t bytes;
        const char *remedy;
    } uses[] = {{run->counters[STAGE_2].peak_bytes - run->counters[STAGE_UPSCALE].peak_bytes - mask_bytes, ""},
                {run->counters[STAGE_1].peak_bytes - run->counters[STAGE_UPSCALE].peak_bytes - mask_bytes,
                 batch_size(&run->plan->steering.guidance) > 1 ? ", or use a smaller --max-batch-size" : ""},
                {mask_bytes, ", or do without the dense guide mask through --with split-attention"},
                {remedy_for_weights(run) ? run->counters[STAGE_1].peak_bytes - run->counters[STAGE_1].mask_bytes : 0,
                 remedy_for_weights(run)},
                {run->record.bytes, ", or drop --dump"},
                {run->plan->image_bytes, ", or scale the --image files down"},
                {decode->host_frame_bytes,
                 run->plan->recipe.converts_on_device ? "" : ", or stream the frames out through --with nvenc"},
                {decode->peak_bytes, remedy_for_decoder(run->plan)}};
    int largest = 0;
    for (int i = 1; i < COUNT(uses); i++)
        largest = uses[i].bytes > uses[largest].bytes ? i : largest;
    return uses[largest].remedy;
}

static Needs rehearse(const Plan *plan, int64_t frames, bool length_is_final, Error *error) {
    Device *dry = failed(error) ? NULL : dry_open_for(plan->device, error);
    if (!dry)
        return (Needs){0};
    Run run;
    run_open(&run, plan, dry, frames, error);
    run.rehearses = true;
    PatternTrial trial = pattern_trial(plan->job.dump_ops_values);
    run.watcher = length_is_final && plan->job.dump_ops_values ? &trial.watcher : NULL;
    run.noise.file = length_is_final ? plan->noise : NULL;
    Needs needs = {.prompt = run_phase(&run, read_prompt, UNLIMITED)};
    needs.clip = run_phase(&run, make_clip, UNLIMITED);
    if (run.watcher && !trial.matched)
        refuse_pattern("--dump-ops-values", trial.pattern, error);
    ClipFormat format = clip_format(plan, frames);
    needs.prompt.host_bytes += plan->image_bytes;
    needs.clip.host_bytes += plan->image_bytes + clip_writer_bytes(&plan->outputs, &format);
    needs.sound = run.sound;
    needs.dump_bytes = run.record.bytes;
    needs.work = work_done(&run);
    needs.remedy = remedy_for(&run);
    if (length_is_final)
        warn_of_declined_calls(&run);
    for (Stage stage = 0; stage < STAGES; stage++)
        needs.peak_bytes = larger(needs.peak_bytes, run.counters[stage].peak_bytes);
    run_close(&run);
    dry->close(dry);
    return needs;
}

static void check_room(const Plan *plan, int64_t frames, int64_t needed, const char *remedy, Device *device,
                       Error *error) {
    int64_t available = device->available_bytes(device);
    if (needed > available)
        refuse(error,
               "%" PRId64 "x%" PRId64 " with %" PRId64
               " frames needs %.1f GiB of memory, and %s has %.1f GiB. Make a smaller or shorter clip%s%s",
               plan->job.width, plan->job.height, frames, (double)needed / GIB,
               device == plan->host ? "this machine"
               : is_port(device)    ? "the port"
                                    : "the GPU",
               (double)available / GIB, remedy, device == plan->host ? "" : ", or use --device cpu");
}

// On the host, mapped weights are left out: the system can drop them and read them again. A device with memory of its
// own holds the weights that are in use, and the rehearsal has counted them among its bytes.
static void check_memory(const Plan *plan, int64_t frames, Needs needs, Error *error) {
    MemoryUse prompt = needs.prompt, clip = needs.clip;
    int64_t on_host = larger(prompt.device_bytes + prompt.host_bytes, clip.device_bytes + clip.host_bytes);
    if (!plan->device->shares_host_memory) {
        check_room(plan, frames, larger(prompt.device_bytes, clip.device_bytes), needs.remedy, plan->device, error);
        on_host = plan->device->integrated ? on_host : larger(prompt.host_bytes, clip.host_bytes);
    }
    for (CheckpointKind part = 0; part < PARTS; part++)
        on_host += plan->parts.of[part] ? synthetic_bytes(plan->parts.of[part]->synthetic) : 0;
    check_room(plan, frames, on_host, needs.remedy, plan->host, error);
}

static void warn_of_paging(const Plan *plan, Needs needs) {
    int64_t available = plan->device->available_bytes(plan->device);
    if (needs.peak_bytes > available && !plan->parts.of[PART_TRANSFORMER]->synthetic)
        warn(&plan->job,
             "with its weights this job takes %.1f GiB, and this machine has %.1f GiB, so each step will read them "
             "from disk again",
             (double)needs.peak_bytes / GIB, (double)available / GIB);
}

// The outputs are opened only after the sampling, so whatever can be known of them now is tried now. The size of a
// compressed one cannot be.
static void check_delivery(const Plan *plan, int64_t frames, Needs needs, Error *error) {
    const OutputSize sizes[] = {{plan->outputs.wav, wav_bytes(needs.sound.count)}, {plan->job.dump, needs.dump_bytes}};
    ClipFormat format = clip_format(plan, frames);
    if (output_check_room(sizes, COUNT(sizes), error))
        clip_check_encoders(&plan->outputs, &format, needs.sound.rate, error);
}

static void check_needs(const Plan *plan, int64_t frames, Needs needs, int runs, bool may_be_longer, Error *error) {
    if (failed(error))
        return;
    warn_of_long_wait(&plan->job, plan->why_no_gpu, runs * needs.work, may_be_longer);
    check_memory(plan, frames, needs, error);
    check_delivery(plan, frames, needs, error);
}

void check_plan(const Plan *plan, int runs, Error *error) {
    int64_t frames = fewest_frames(plan);
    check_needs(plan, frames, rehearse(plan, frames, false, error), runs, plan->job.num_frames == 0, error);
}

static Needs prepare(Run *run, int64_t frames, bool length_is_final) {
    Needs needs = rehearse(run->plan, frames, length_is_final, run->error);
    check_needs(run->plan, frames, needs, 1, !length_is_final, run->error);
    run->clip.frames = frames;
    run->total_work = length_is_final ? needs.work : 0;
    return needs;
}

static void perform(Run *run) {
    const Ltx2Job *job = &run->plan->job;
    if (!run->device->computes) {
        run_phase(run, read_prompt, UNLIMITED);
        run_phase(run, make_clip, UNLIMITED);
        warn_of_declined_calls(run);
        return;
    }
    bool predicts = job->num_frames == 0;
    Needs needs = prepare(run, fewest_frames(run->plan), !predicts);
    run_phase(run, read_prompt, needs.prompt.device_bytes);
    if (predicts && !failed(run->error)) {
        int64_t frames = frames_for_seconds(job, run->predicted_seconds);
        check_length(job, frames, run->error);
        needs = prepare(run, frames, true);
        if (run->error->status == STATUS_REFUSED)
            warn(job,
                 "the prompt's predicted length is %" PRId64 " frames. --num-frames or --auto-duration sets another",
                 frames);
    }
    if (!failed(run->error) && run->device->shares_host_memory)
        warn_of_paging(run->plan, needs);
    run_phase(run, make_clip, needs.clip.device_bytes);
}

Ltx2Report run_plan(const Plan *plan, double began, Trace *trace, Trail *trail, Drafts *drafts, Error *error) {
    Run run;
    run_open(&run, plan, trace ? &trace->device : plan->device, plan->job.num_frames, error);
    run.stage_began = began;
    run.trace = trace;
    trace_stage(trace, stage_name(STAGE_LOAD), error);
    if (plan->job.dump_ops)
        report_progress(&run); // to say that there will be a temporary file
    OpDump *ops = op_dump_open(plan, error);
    run.watcher = op_dump_watcher(ops);
    meter_start(plan->meter);
    perform(&run);
    double watt_hours = meter_stop(plan->meter);
    trace_stage(trace, NULL, error);

    *drafts = (Drafts){.clip = run.writer, .ops = op_dump_close(ops, error)};
    if (plan->job.dump)
        drafts->dump = write_dump(&run.record, &plan->job, run.sound.rate, error);
    report_progress(&run); // the last chance to cancel
    Ltx2Report report = failed(error) ? (Ltx2Report){0} : report_of(&run, watt_hours);
    if (trail) {
        *trail = run.record.trail;
        trail->first_stage_steps = run.counters[STAGE_1].steps;
        run.record.trail = (Trail){0};
    }
    run_close(&run);
    return report;
}

void publish(Drafts *drafts, Error *error) {
    OutputFile *files[] = {&drafts->dump, &drafts->ops, &drafts->trace, &drafts->report};
    clip_end(drafts->clip, error);
    for (int i = 0; i < COUNT(files); i++)
        output_end(files[i], error);
}

static Ltx2Report generate(const Plan *plan, double began, Error *error) {
    Trace *trace = plan->job.trace ? trace_open(plan->device, plan->chapter->name, TIMELINE_CALLS, error) : NULL;
    Drafts drafts;
    Ltx2Report report = run_plan(plan, began, trace, NULL, &drafts, error);
    if (trace) {
        drafts.trace = write_timeline(&plan->job, &trace, 1, error);
        trace->device.close(&trace->device);
    }
    if (!failed(error) && plan->job.report)
        drafts.report = write_report(&report, plan->job.report, error);
    publish(&drafts, error);
    return report;
}

Ltx2Status ltx2_generate(const Ltx2Job *job, Ltx2Report *report, Ltx2Error *public_error) {
    IN_C_LOCALE;
    double began = seconds_now();
    Error error = {0};
    Ltx2Report figures = {0};
    Plan plan;
    if (plan_open(&plan, job, &error))
        figures = generate(&plan, began, &error);
    plan_close(&plan);
    if (report)
        *report = figures;
    return public_status(&error, public_error);
}
