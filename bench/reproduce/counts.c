#include "bench/reproduce/evidence.h"

#include "bench/floor.h"
#include "bench/instruments/report.h"
#include "model/video_vae.h"
#include "setup/job.h"

// ---- A dry device that looks at what passes

typedef struct {
    Device device;
    const Plan *plan;
    const Run *run;
    Tally *tally;
    WriteUp write_up;
    double seconds[STAGES];
    KernelTimes kernels;
    int64_t uploads;
} Probe;

// A's two cards are taken to share the work perfectly.
static double least_seconds_for(WriteUp write_up, const Op *op) {
    return write_up == WRITE_UP_A ? least_seconds(&H200, op) / 2 : least_seconds(&RTX_PRO_6000, op);
}

static void note_attention(Tally *tally, const AttentionOp *op) {
    if (tensor_bytes(op->k) > tensor_bytes(tally->largest_attention.k))
        tally->largest_attention = *op;
    if (op->queries.first > 0) { // the guide's own queries, in its exact pass
        tally->guide_keys = op->queries.count;
        tally->all_keys = attention_shape(op).keys;
    }
}

static void note_launch(Device *device, const Op *op, Error *error) {
    Probe *probe = (Probe *)device;
    Tally *tally = probe->tally;
    Stage stage = probe->run->stage;
    double seconds = least_seconds_for(probe->write_up, op);
    probe->seconds[stage] += seconds;
    charge_kernel(&probe->kernels, stage, op->kind, seconds);
    if (op->kind == OP_ATTENTION && (stage == STAGE_1 || stage == STAGE_2))
        note_attention(tally, &op->attention);
    if (op->kind == OP_NEIGHBOURHOOD && tensor_bytes(op->neighbourhood.q) > tensor_bytes(tally->largest_pixels))
        tally->largest_pixels = op->neighbourhood.q;
    if (op->kind == OP_SPARSE_ATTENTION)
        tally->sparsest = op->sparse_attention;
}

static void note_upload(Device *device, void *to, const void *from, int64_t bytes, Error *error) {
    ((Probe *)device)->uploads++;
}

static void note_loop(const Sampler *sampler, SigmaSeam sigmas) {
    Probe *probe = (Probe *)sampler->stream->device;
    int64_t before = probe->uploads;
    probe->plan->recipe.denoise(sampler, sigmas);
    probe->tally->loop_uploads[sampler->stage - 1] = probe->uploads - before;
}

static Tally tally_of(const Plan *plan, WriteUp write_up, Error *error) {
    Tally tally = {0};
    if (failed(error))
        return tally;
    Run run;
    Probe probe = {*plan->device, plan, &run, &tally, .write_up = write_up};
    probe.device.launch = note_launch;
    probe.device.upload = note_upload;
    Plan watched = *plan;
    watched.recipe.denoise = note_loop;
    run_dry(&run, &watched, &probe.device, error);
    if (!failed(error)) {
        tally.totals = report_of(&run, 0).counters;
        memcpy(tally.stages, run.counters, sizeof tally.stages);
        tally.floor = times_from(probe.seconds, run.counters[STAGE_1].steps, probe.kernels, 0);
        Grid latent = latent_grid(run.clip);
        tally.frame_tokens[0] = latent.height / 2 * (latent.width / 2);
        tally.frame_tokens[1] = latent.height * latent.width;
    }
    run_close(&run);
    return tally;
}

// ---- Single jobs

static Tally tally_of_job(Ltx2Job job, Version version, Error *error) {
    Plan shared = {0};
    job.on_warning = NULL;
    Tally tally = {0};
    if (!failed(error) && open_shared_plan(&shared, job, error)) {
        Plan plan = plan_for_version(&shared, version, error);
        tally = tally_of(&plan, VERSION_SETTINGS[version].write_up, error);
    }
    plan_close(&shared);
    return tally;
}

static Tally tally_with_tiles(const Plan *shared, Tiling tiling, Error *error) {
    Plan plan = plan_for_version(shared, B_STOCK, error);
    plan.tiling = tiling;
    return tally_of(&plan, WRITE_UP_B, error);
}

// The convolutional decoder is a file that the job does not need, so its shapes come from the synthetic model.
static TileCost cost_of_tiles(const Plan *shared, const Tally *untiled, Ltx2Tile tile, Error *error) {
    Ltx2Job job = job_of_write_up(WRITE_UP_B);
    Tiling tiling = tiling_of(&(Ltx2Job){.decode_tile = tile});
    Error refusal = *error;
    double tiled = (double)tally_with_tiles(shared, tiling, &refusal).totals.decode_flops;
    if (!failed(&refusal))
        return (TileCost){tiled / (double)untiled->totals.decode_flops, false};
    if (refusal.status != STATUS_REFUSED)
        *error = refusal;

    Plan conv = {0};
    TileCost cost = {.diffusion_refuses = true};
    job.decoder = "conv";
    if (!failed(error) && open_shared_plan(&conv, job, error))
        cost.work = (double)tally_with_tiles(&conv, tiling, error).totals.decode_flops /
                    (double)tally_with_tiles(&conv, (Tiling){.off = true}, error).totals.decode_flops;
    plan_close(&conv);
    return cost;
}

// ---- All of them

static void count_more_of_a(Counts *counts, Error *error) {
    counts->two_blocks = tally_of_job(job_for_rehearsal(WRITE_UP_A), A_MASK, error);
}

static void count_more_of_b(Counts *counts, const Plan *shared, Error *error) {
    counts->untiled = tally_with_tiles(shared, (Tiling){.off = true}, error);
    counts->template_tiles = cost_of_tiles(shared, &counts->untiled, (Ltx2Tile){512, 64, 64, 16}, error);
    counts->wide_overlaps = cost_of_tiles(shared, &counts->untiled, (Ltx2Tile){512, 128, 64, 32}, error);

    Plan plan = plan_for_version(shared, B_REBUILT, error);
    plan.encoder.route = NVENC_ONLY;
    counts->to_nvenc = tally_of(&plan, WRITE_UP_B, error);
}

void count_jobs(Counts *counts, const Jobs *jobs, Error *error) {
    for (WriteUp write_up = 0; write_up < WRITE_UPS && !failed(error); write_up++) {
        Ltx2Job job = jobs->of[write_up];
        job.kernels = (write_up == WRITE_UP_A ? H200 : RTX_PRO_6000).kernels;
        Plan shared;
        if (open_plan_with_weights(&shared, job, error)) {
            counts->jobs[write_up] = describe_plan(&shared);
            FOR_EACH_VERSION(version, write_up) {
                Plan plan = plan_for_version(&shared, version, error);
                counts->of[version] = tally_of(&plan, write_up, error);
            }
            if (write_up == WRITE_UP_A)
                count_more_of_a(counts, error);
            else
                count_more_of_b(counts, &shared, error);
        }
        plan_close(&shared);
    }
}
