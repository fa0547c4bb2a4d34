#include "bench/reproduce/evidence.h"

#include "bench/ladder/ladder.h"

static Ltx2Job pocket_job(const Ltx2Job *base) {
    Ltx2Job job = ltx2_default_job();
    job.model = "pocket";
    job.prompt = "a green square sliding right";
    job.device = "cpu";
    job.threads = base->threads;
    job.on_progress = base->on_progress;
    job.context = base->context;
    return job;
}

// ---- Write-up A's clips

static const struct {
    const char *name, *pipeline, *cfg_form;
    int batch;
    bool has_image;
} MODES[GUIDANCE_MODES] = {{"official CFG", "two-stage", "velocity", .batch = 2},
                           {"batched guider", "two-stage", .batch = 4},
                           {"TI2V", "two-stage", .batch = 1, .has_image = true},
                           {"HQ", "two-stage-hq", .batch = 1},
                           {"legacy", "one-stage", .batch = 1},
                           {"legacy batched", "one-stage", .batch = 4}};

const char *guidance_mode_name(int mode) {
    return MODES[mode].name;
}

// Only its bytes matter, so it is as small and as short as a clip can be.
static Ltx2Job guided_job(const Ltx2Job *base, const char *pipeline, const char *cfg_form) {
    static const int middle_block = 1;
    Ltx2Job job = pocket_job(base);
    job.pipeline = pipeline;
    job.cfg_form = cfg_form;
    job.width = job.height = 64;
    job.num_frames = 9;
    job.num_inference_steps = 2;
    job.wav = NOWHERE;
    if (!cfg_form)
        job.video_guidance = job.audio_guidance =
            (Ltx2Guidance){.stg = {true, 1}, .stg_blocks = &middle_block, .stg_block_count = 1};
    return job;
}

// From chapter 2 on, a read in the loop is an error. That is a finding, and not the end of the others.
static bool later_chapters_are_equal(Ltx2Job job, Version last, Error *error) {
    Plan shared = {0};
    Trail first = {0};
    bool equal = !failed(error) && open_shared_plan(&shared, job, error);
    for (Version version = A_BASE; version <= last && equal; version++) {
        Plan plan = plan_for_version(&shared, version, error);
        plan.job.strict = version != A_BASE;
        Error outcome = {0};
        Trail trail = {0};
        run_plan(&plan, 0, NULL, version == A_BASE ? &first : &trail, NULL, &outcome);
        if (!plan.job.strict || outcome.status != STATUS_REFUSED)
            *error = outcome;
        equal = !failed(&outcome) && first.count[DIGEST_FRAMES] > 0;
        equal &= version == A_BASE || !first_difference(&first, &trail).text[0];
        trail_free(&trail);
    }
    trail_free(&first);
    plan_close(&shared);
    return equal;
}

static bool mode_needs_no_reads(const Ltx2Job *base, int mode, Error *error) {
    static const Ltx2Image first_frame = {"pocket/guide.png", .frame = 0, .strength = 1};
    Ltx2Job job = guided_job(base, MODES[mode].pipeline, MODES[mode].cfg_form);
    job.max_batch_size = MODES[mode].batch;
    job.images = &first_frame;
    job.image_count = MODES[mode].has_image;
    return later_chapters_are_equal(job, A_SIGMA, error);
}

// ---- Its tests of single ops, on random operands

static Tensor random_tensor(Stream *stream, int64_t rows, int64_t columns) {
    Tensor tensor = new_tensor(stream, BF16, rows, columns);
    LAUNCH(stream, NOISE, noise, {tensor, .key = (uint64_t)stream->counters->launches});
    return tensor;
}

static bool have_equal_bits(Stream *stream, Tensor a, Tensor b) {
    const float *first = download(stream, a), *second = download(stream, b);
    bool equal = first && second;
    for (int64_t i = 0; equal && i < a.rows * a.columns; i++)
        equal = first[i] == second[i] && signbit(first[i]) == signbit(second[i]); // which a NaN fails
    return equal;
}

static bool either_sigma_gives_one_x0(Stream *stream) {
    Schedule schedule = shifted_schedule(40, 4096);
    Tensor on_device = upload(stream, schedule.sigmas, 1, schedule.steps + 1), free = filled(stream, F32, 64, 1, 1);
    Tensor latent = random_tensor(stream, 64, 128), velocity = random_tensor(stream, 64, 128);
    bool equal = true;
    for (int step = 0; step < schedule.steps; step++) {
        Tensor from_device = new_like(stream, latent), from_host = new_like(stream, latent);
        LAUNCH(stream, PREDICT, predict, {from_device, latent, velocity, free, sigmas_of_step(on_device, step), NAN});
        LAUNCH(stream, PREDICT, predict, {from_host, latent, velocity, free, NO_TENSOR, schedule.sigmas[step]});
        equal &= have_equal_bits(stream, from_device, from_host);
    }
    return equal;
}

static Tensor attend_through(Stream *stream, const char *chapter, AttentionOp op, Tensor raw_mask) {
    PromptMaskSeam seam = recipe_for(find_chapter(chapter, stream->error), NULL, NULL, stream->error).seams.prompt_mask;
    op.mask = seam.bias(stream, seam.prepare(stream, raw_mask));
    return attention(stream, op);
}

// The mask hides some keys, and the result must show it.
static bool either_mask_gives_one_attention(Stream *stream) {
    AttentionOp op = {.heads = 2, .key_heads = 2, .scale = 0.125f, .q = random_tensor(stream, 64, 128)};
    op.k = random_tensor(stream, 100, 128);
    op.v = random_tensor(stream, 100, 128);
    Tensor raw_mask = filled(stream, F32, 1, 100, 1);
    fill(stream, columns_of(raw_mask, 0, 70), 0);
    Tensor converted_inside = attend_through(stream, "2", op, raw_mask);
    return have_equal_bits(stream, converted_inside, attend_through(stream, "3", op, raw_mask)) &&
           !have_equal_bits(stream, converted_inside, attention(stream, op));
}

static void try_single_ops(Trials *trials, Error *error) {
    Device *cpu = failed(error) ? NULL : cpu_open(1, NULL, error);
    if (!cpu)
        return;
    Counters counters = {0};
    Stream stream = stream_open(cpu, BF16, 8 << 20, &counters, error);
    trials->either_sigma = either_sigma_gives_one_x0(&stream);
    trials->either_mask = either_mask_gives_one_attention(&stream);
    stream_close(&stream);
    cpu->close(cpu);
}

// ---- Write-up B: the ladder, with a weighted guide. The clip is too small for tiles, so chapter 9 changes only the
// rounding.

static void climb_ladder(Trials *trials, const Ltx2Job *base, Error *error) {
    static const Ltx2Image guide = {"pocket/guide.png", .frame = 12, .strength = 1};
    Ltx2Job job = pocket_job(base);
    job.images = &guide;
    job.image_count = 1;
    job.guide_attention = 0.7;
    Ladder ladder = {0};
    if (!failed(error) && ladder_open(&ladder, &job, &(Ltx2Ladder){"1-12", .gate_only = true}, error))
        run_rounds(&ladder, error);
    if (!failed(error)) {
        const Contender *breach = first_breach(&ladder), *last_exact = &ladder.contenders[7];
        trials->lossless = !breach || breach > last_exact;
        trials->from_f32_before = psnr_of(last_exact[0].look.decoder_error);
        trials->from_f32_after = psnr_of(last_exact[1].look.decoder_error);
        for (int i = 0; i < LOSSY_TRIALS; i++)
            trials->lossy[i] = number_at(last_exact[2 + i].look.comparison.findings, "psnr");
    }
    ladder_close(&ladder);
}

Trials run_trials(const Ltx2Job *base, Error *error) {
    Trials trials = {.were_run = true};
    trials.three_versions = later_chapters_are_equal(guided_job(base, "two-stage", NULL), A_MASK, error);
    for (int mode = 0; mode < GUIDANCE_MODES; mode++)
        trials.modes[mode] = mode_needs_no_reads(base, mode, error);
    try_single_ops(&trials, error);
    climb_ladder(&trials, base, error);
    return trials;
}
