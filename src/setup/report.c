#include "setup/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "chapters/13-sparse-attention/settings.h"
#include "devices/port/port.h"
#include "media/output_file.h"
#include "runtime/json.h"
#include "runtime/numbers.h"
#include "runtime/text.h"
#include "setup/offers.h"

static Ltx2Stage stage_row(const Run *run, Stage stage) {
    static const char *const REASONS[ATTENTION_PATHS] = {
        [ATTENTION_DENSE_MASK] = "dense guide mask", [ATTENTION_CAUSAL] = "causal mask"};
    const Counters *counters = &run->counters[stage];
    Ltx2Stage row = {stage_name(stage),
                     run->seconds[stage],
                     counters->launches,
                     counters->flops,
                     counters->bytes,
                     counters->peak_bytes,
                     .fast_attention_calls = counters->attention_calls[ATTENTION_FAST]};
    for (AttentionPath path = ATTENTION_EXACT_PASS + 1; path < ATTENTION_PATHS; path++) {
        row.slow_attention_calls += counters->attention_calls[path];
        row.why_slow = counters->attention_calls[path] > 0 ? REASONS[path] : row.why_slow;
    }
    return row;
}

static void add_int8(Ltx2Counters *counters, const Int8Counters *stage) {
    counters->int8_layers_stored += stage->stored_layers;
    counters->int8_layers_quantized += stage->quantized_layers;
    counters->int8_layers_kept_by_file += stage->layers_kept_by_file;
    counters->int8_layers_kept_by_width += stage->layers_kept_by_width;
    counters->int8_products += stage->products;
    counters->int8_flops += stage->flops;
}

static Ltx2Counters totals(const Run *run, const Ltx2Stage *rows) {
    const Counters *first = &run->counters[STAGE_1], *decode = &run->counters[STAGE_DECODE];
    Ltx2Counters counters = {.host_launches_per_step = first->loop_launches / first->steps,
                             .prompt_mask_launches_per_forward = first->prompt_mask_launches / first->forwards,
                             .modulation_copies_per_layer = first->modulation_copies_in_layers / first->layers,
                             .stage1_attention_fallbacks = rows[STAGE_1].slow_attention_calls,
                             .stage2_attention_fallbacks = rows[STAGE_2].slow_attention_calls,
                             .decode_flops = decode->flops,
                             .decode_bytes = decode->bytes,
                             .decode_small_kernel_bytes = decode->small_kernel_bytes,
                             .decode_peak_bytes = decode->peak_bytes};
    for (const Counters *stage = run->counters; stage < run->counters + STAGES; stage++) {
        add_int8(&counters, &stage->int8);
        counters.launches += stage->launches;
        counters.flops += stage->flops;
        counters.loop_host_syncs += stage->loop_host_syncs;
        counters.host_frame_bytes += stage->host_frame_bytes;
        counters.mask_bytes = larger(counters.mask_bytes, stage->mask_bytes);
        counters.peak_bytes = larger(counters.peak_bytes, stage->peak_bytes);
    }
    return counters;
}

static void report_sparsity(Ltx2Report *report, const Run *run) {
    Ltx2Counters *counters = &report->counters;
    counters->sparse_attention_calls = sparse_offers_in(run, SPARSE_TAKEN);
    counters->sparse_declined_dense_layer = sparse_offers_in(run, SPARSE_DENSE_LAYER);
    counters->sparse_declined_too_short = sparse_offers_in(run, SPARSE_TOO_SHORT);
    counters->sparse_declined_mask = sparse_offers_in(run, SPARSE_MASKED);
    for (const Counters *stage = run->counters; stage < run->counters + STAGES; stage++) {
        counters->sparse_pairs += stage->sparse_pairs;
        counters->sparse_pairs_kept += stage->sparse_pairs_kept;
    }
    const Plan *plan = run->plan;
    if (!plan->recipe.skips_blocks)
        return;
    report->sparsity.keep = plan->sparsity.keep;
    report->sparsity.source = plan->job.calibration ? "calibrated" : plan->job.dense_layers ? "given" : "uncalibrated";
    spell_dense_layers(&plan->sparsity, report->sparsity.dense_layers);
}

static Ltx2File *report_file(Ltx2Report *report, const char *role, const Checkpoint *checkpoint) {
    Ltx2File *file = &report->files[report->file_count++];
    snprintf(file->role, sizeof file->role, "%s", role);
    snprintf(file->path, sizeof file->path, "%s", checkpoint->path);
    return file;
}

static void report_what_ran(Ltx2Report *report, const Plan *plan) {
    _Static_assert(PARTS + MAX_PLUGS <= LTX2_MAX_FILES, "the report has room for every file");
    static const char *const ROLES[PARTS] = {"transformer", "text_encoder",      "video_vae",
                                             "audio_vae",   "spatial_upsampler", "duration_head"};
    report->prompt = plan->job.prompt;
    report->pipeline = plan->job.pipeline;
    report->seed = plan->job.seed;
    memcpy(report->chapters, plan->recipe.chapters, sizeof report->chapters);
    report->chapter_count = plan->recipe.chapter_count;
    for (CheckpointKind part = 0; part < PARTS; part++)
        if (plan->parts.of[part])
            report_file(report, ROLES[part], plan->parts.of[part]);
    for (int i = 0; i < plan->loras.count; i++) { // the job's own come first
        char role[sizeof report->files->role];
        snprintf(role, sizeof role, "lora%d", i + 1);
        Ltx2File *file =
            report_file(report, i < plan->job.lora_count ? role : "distilled_lora", plan->loras.each[i].file);
        file->is_lora = true;
        for (int stage = 0; stage < 2; stage++)
            file->strengths[stage] = plan->loras.strengths[stage][i];
    }
}

Ltx2Report report_of(Run *run, double watt_hours) {
    const Plan *plan = run->plan;
    Ltx2Report report = {
        plan->chapter->number, plan->chapter->name,        plan->job.device,         plan->job.precision,
        run->encoder,          .height = run->clip.height, .width = run->clip.width, .num_frames = run->clip.frames};
    for (Stage stage = 0; stage < STAGES; stage++) {
        report.stages[stage] = stage_row(run, stage);
        report.seconds += run->seconds[stage];
    }
    memcpy(report.encoder_reason, run->encoder_reason, sizeof report.encoder_reason);
    report.counters = totals(run, report.stages);
    report_what_ran(&report, plan);
    report_sparsity(&report, run);
    report_offers(&report, run);
    report.watt_hours = watt_hours;
    report.power_cap_watts = meter_board(plan->meter).power_cap_watts;
    for (int i = 0; i < run->device->kernel_count && report.kernel_count < LTX2_MAX_KERNELS; i++) {
        KernelUse use = run->device->kernels[i];
        if (use.launches > 0)
            report.kernels[report.kernel_count++] =
                (Ltx2Kernel){use.name, use.tensor_cores, use.launches, use.why_slow};
    }
    if (is_port(plan->device))
        report.port = take_port_use(plan->device);
    if (run->device->computes) {
        finish_digest(&run->record, DIGEST_LATENTS, report.latents_sha256);
        if (!plan->job.skip_frames_digest)
            finish_digest(&run->record, DIGEST_FRAMES, report.frames_sha256);
        finish_digest(&run->record, DIGEST_AUDIO, report.audio_sha256);
    }
    return report;
}

// ---- JSON

// cJSON's own numbers are doubles, which it would print as 1.2e+16.
static void add_count(cJSON *object, const char *name, int64_t count) {
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)count);
    json_add(object, name, cJSON_CreateRaw(digits));
}

static void add_counters(cJSON *object, const Ltx2Counters *counters) {
#define ADD(name) add_count(object, #name, counters->name)
    ADD(launches);
    ADD(host_launches_per_step);
    ADD(host_frame_bytes);
    ADD(mask_bytes);
    ADD(loop_host_syncs);
    ADD(prompt_mask_launches_per_forward);
    ADD(stage1_attention_fallbacks);
    ADD(stage2_attention_fallbacks);
    ADD(modulation_copies_per_layer);
    ADD(flops);
    ADD(decode_flops);
    ADD(decode_bytes);
    ADD(decode_small_kernel_bytes);
    ADD(peak_bytes);
    ADD(decode_peak_bytes);
    ADD(int8_layers_stored);
    ADD(int8_layers_quantized);
    ADD(int8_layers_kept_by_file);
    ADD(int8_layers_kept_by_width);
    ADD(int8_products);
    ADD(int8_flops);
    ADD(stage1_int8_attention_calls);
    ADD(stage2_int8_attention_calls);
    ADD(int8_attention_fallbacks);
    ADD(stage1_fp4_attention_calls);
    ADD(stage2_fp4_attention_calls);
    ADD(fp4_attention_fallbacks);
    ADD(sparse_attention_calls);
    ADD(sparse_declined_dense_layer);
    ADD(sparse_declined_too_short);
    ADD(sparse_declined_mask);
    ADD(sparse_pairs);
    ADD(sparse_pairs_kept);
#undef ADD
}

static void add_kernels(cJSON *object, const Ltx2Report *report) {
    for (const Ltx2Kernel *kernel = report->kernels; kernel < report->kernels + report->kernel_count; kernel++) {
        cJSON *entry = json_add_object(object, kernel->name);
        add_count(entry, "launches", kernel->launches);
        json_add_bool(entry, "tensor_cores", kernel->tensor_cores);
        if (kernel->why_slow)
            json_add_string(entry, "why_slow", kernel->why_slow);
    }
}

static void add_offers(cJSON *array, const Ltx2Report *report) {
    for (const Ltx2Offers *offers = report->offers; offers < report->offers + report->offer_count; offers++) {
        cJSON *entry = json_add_object(array, NULL);
        json_add_string(entry, "kernel", offers->kernel);
        json_add_string(entry, "stage", offers->stage);
        add_count(entry, "taken", offers->taken);
        add_count(entry, "declined", offers->declined);
        if (offers->why_declined)
            json_add_string(entry, "why_declined", offers->why_declined);
    }
}

void add_port_use(cJSON *object, const Ltx2PortUse *use) {
    if (!use->name[0])
        return;
    cJSON *port = json_add_object(object, "port");
    json_add_string(port, "name", use->name);
    add_count(port, "moved_bytes", use->moved_bytes);
    if (use->worst_error >= 0)
        json_add_number(port, "worst_error", use->worst_error);
    cJSON *ops = json_add_object(port, "ops");
    for (const Ltx2PortOp *op = use->ops; op < use->ops + use->op_count; op++) {
        cJSON *entry = json_add_object(ops, op->name);
        add_count(entry, "on_port", op->on_port);
        add_count(entry, "on_reference", op->on_reference);
        add_count(entry, "flops", op->flops);
        add_count(entry, "bytes", op->bytes);
        if (op->why[0])
            json_add_string(entry, "why", op->why);
    }
}

void add_measured(cJSON *object, const char *name, double value) {
    json_add(object, name, value > 0 ? cJSON_CreateNumber(value) : cJSON_CreateNull());
}

// A float's shortest digits, which are those that the user typed: 0.7, and not 0.699999988.
static cJSON *short_number(float value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.7g", value);
    return cJSON_CreateNumber(strtod(digits, NULL));
}

static void add_what_ran(cJSON *json, const Ltx2Report *report, Error *error) {
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, report->seed);
    json_add_string(json, "prompt", report->prompt);
    json_add(json, "seed", cJSON_CreateRaw(seed));
    json_add_string(json, "pipeline", report->pipeline);
    cJSON *chapters = json_add_array(json, "chapters");
    for (int i = 0; i < report->chapter_count; i++)
        json_add_string(chapters, NULL, report->chapters[i]);
    cJSON *files = json_add_object(json, "files"), *strengths = json_add_object(json, "lora_strengths");
    for (const Ltx2File *file = report->files; file < report->files + report->file_count; file++) {
        add_legibly(files, file->role, file->path, error);
        cJSON *by_stage = file->is_lora ? json_add_array(strengths, file->role) : NULL;
        for (int stage = 0; by_stage && stage < 2; stage++)
            json_add(by_stage, NULL, short_number(file->strengths[stage]));
    }
}

cJSON *report_as_json(const Ltx2Report *report, Error *error) {
    cJSON *json = cJSON_CreateObject();
    add_what_ran(json, report, error);
    add_count(json, "chapter", report->chapter);
    json_add_string(json, "device", report->device);
    json_add_string(json, "precision", report->precision);
    json_add(json, "encoder", report->encoder ? cJSON_CreateString(report->encoder) : cJSON_CreateNull());
    json_add(json, "encoder_reason", report->encoder ? cJSON_CreateString(report->encoder_reason) : cJSON_CreateNull());
    add_measured(json, "watt_hours", report->watt_hours);
    add_measured(json, "power_cap_watts", report->power_cap_watts);
    add_count(json, "width", report->width);
    add_count(json, "height", report->height);
    add_count(json, "num_frames", report->num_frames);

    cJSON *seconds = json_add_object(json, "seconds");
    for (const Ltx2Stage *stage = report->stages; stage < report->stages + LTX2_STAGES; stage++)
        json_add_number(seconds, stage->name, round(stage->seconds * 1e6) / 1e6);
    json_add_number(seconds, "total", round(report->seconds * 1e6) / 1e6);
    cJSON *peaks = json_add_object(json, "stage_peak_bytes");
    for (const Ltx2Stage *stage = report->stages; stage < report->stages + LTX2_STAGES; stage++)
        add_count(peaks, stage->name, stage->peak_bytes);
    add_counters(json_add_object(json, "counters"), &report->counters);
    add_kernels(json_add_object(json, "kernels"), report);
    add_offers(json_add_array(json, "quantized_attention"), report);
    add_port_use(json, &report->port);

    if (report->sparsity.source) {
        cJSON *sparsity = json_add_object(json, "sparsity");
        json_add_number(sparsity, "keep", report->sparsity.keep);
        json_add_string(sparsity, "dense_layers", report->sparsity.dense_layers);
        json_add_string(sparsity, "source", report->sparsity.source);
    }

    cJSON *digests = json_add_object(json, "sha256");
    json_add_string(digests, "latents", report->latents_sha256);
    json_add_string(digests, "frames", report->frames_sha256);
    json_add_string(digests, "audio", report->audio_sha256);
    return json;
}

OutputFile write_json(cJSON *json, const char *path, Error *error) {
    char *text = json_print(json, true, error);
    OutputFile file = {0};
    FILE *stream = output_begin(&file, path, error) ? output_open(&file, error) : NULL;
    if (stream)
        fprintf(stream, "%s\n", text);
    output_close(&file, stream, error);
    cJSON_free(text);
    cJSON_Delete(json);
    return file;
}

OutputFile write_report(const Ltx2Report *report, const char *path, Error *error) {
    return write_json(report_as_json(report, error), path, error);
}
