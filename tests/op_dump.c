// --dump-ops, and what compare and inspect make of its files.
#include <math.h>
#include <stdlib.h>

#include "bench/compare/op_log.h"
#include "ladder.h"
#include "weights/config.h"

// ---- A device that gets one element of one op wrong

typedef struct {
    int64_t op, element;
    float added;
} Fault;

static struct {
    Fault fault;
    int64_t launches;
    void (*launch)(Device *device, const Op *op, Error *error);
} planted;

static void launch_with_fault(Device *device, const Op *op, Error *error) {
    planted.launch(device, op, error);
    if (planted.launches++ != planted.fault.op)
        return;
    if (planted.fault.added == 0)
        fail(error, "the device broke");
    Written written[MAX_WRITTEN];
    op_written(op, written);
    int64_t at = written_run(written, planted.fault.element).first;
    store_element(written->data, written->dtype, at,
                  load_element(written->data, written->dtype, at) + planted.fault.added);
}

static const Fault NO_FAULT = {.op = NO_OP};

static Ltx2Job tiny_job(const char *name, const char *values) {
    Ltx2Job job = tiny_library_job();
    job.decoder = NULL;
    job.device = "cpu";
    job.pipeline = "one-stage";
    job.num_inference_steps = 2;
    job.cfg_form = "velocity"; // two passes
    job.negative_prompt = "A dog.";
    job.num_frames = 1;
    job.dump_ops = scratch_path(name);
    job.dump_ops_values = values;
    return job;
}

static Error run_with_fault(Ltx2Job job, Fault fault) {
    Error error = {0};
    Plan plan;
    plan_open(&plan, &job, &error);
    ASSERT_OK(&error);
    planted.fault = fault;
    planted.launches = 0;
    planted.launch = plan.device->launch;
    plan.device->launch = launch_with_fault;
    run_plan(&plan, 0, NULL, NULL, NULL, &error);
    plan_close(&plan);
    return error;
}

static void record(const char *name, const char *values, Fault fault) {
    Error error = run_with_fault(tiny_job(name, values), fault);
    ASSERT_OK(&error);
}

static OpLog opened(const char *name) {
    Error error = {0};
    OpLog log;
    op_log_open(&log, scratch_path(name), &error);
    ASSERT_OK(&error);
    return log;
}

static int64_t first_op(const char *name, const char *pattern) {
    OpLog log = opened(name);
    int64_t number = 0;
    while (number < log.count && !op_matches(pattern, number, log.ops[number].place, log.ops[number].op))
        number++;
    ck_assert_int_lt(number, log.count);
    op_log_close(&log);
    return number;
}

static Ltx2Parting parting_of(const char *a, const char *b, double tolerance) {
    Ltx2Parting parting;
    Ltx2Error error;
    Ltx2Compare options = {scratch_path(a), scratch_path(b), .tolerance = tolerance};
    ck_assert_msg(ltx2_compare_ops(&options, &parting, NULL, &error) == LTX2_OK, "%s", error.message);
    return parting;
}

// In the test's folder, where `ltx2` is the program.
static Outcome shell(const char *command) {
    Outcome outcome = {0};
    outcome.status =
        run_shell(text("ltx2() { '%s' \"$@\"; }; cd '%s' && %s", built_path("ltx2"), scratch_path("."), command),
                  &outcome.output);
    return outcome;
}

#define GENERATE "ltx2 generate " TINY_JOB " --num-frames 1 --quiet "
#define LAYER "stage1/step1/transformer/plain/block1/video_feed_forward"

// ---- Finding a fault

TEST(a_wrong_op_is_named_with_its_layer) {
    record("good", "step1/*/block1", NO_FAULT);
    int64_t op = first_op("good", LAYER "/map:gelu");
    record("bad", "step1/*/block1", (Fault){op, 7, 8});
    assert_outcome(shell("ltx2 compare good bad --report report.json"), 0,
                   text("part at op %d, map:gelu |in " LAYER "|; 1 of its|row 0, column 7: ", (int)op));
    assert_outcome(shell("ltx2 compare good good"), 0, "identical: all");

    const cJSON *report = read_json(scratch_path("report.json"));
    ck_assert_str_eq(string_at(report, "verdict"), "differ");
    ck_assert_str_eq(string_at(report, "parting.place"), LAYER);
    ck_assert(number_at(report, "parting.op_b") == (double)op);
    ck_assert(fabs(cJSON_GetNumberValue(json_at(report, "parting.worst.b")) -
                   cJSON_GetNumberValue(json_at(report, "parting.worst.a")) - 8) < 0.1);
    ck_assert(cJSON_GetNumberValue(json_at(report, "stages.text.parted")) == 0);
}

// One run has no values, so this rests on the summaries.
TEST(any_wrong_element_is_found, .slow = true) {
    record("good", "none", NO_FAULT);
    OpLog log = opened("good");
    Random random = {9};
    for (int found = 0; found < 16;) {
        int64_t number = random_between(&random, 0, log.count - 1);
        const LoggedTensor *out = log.ops[number].wrote;
        if (out->dtype != F32 && out->dtype != BF16)
            continue;
        float added = (float)(1 + fmax(out->summary.most, -out->summary.least));
        Fault fault = {number, random_between(&random, 0, out->rows * out->columns - 1), -added};
        Error error = run_with_fault(tiny_job("bad", NULL), fault);
        Ltx2Parting parting = parting_of("good", failed(&error) ? "bad.failed" : "bad", found++ % 2 ? 0 : 1e-6);
        ck_assert_int_eq(parting.op_a, number);
        ck_assert_str_eq(parting.place, log.ops[number].place);
    }
    op_log_close(&log);
}

TEST(a_tolerance_passes_rounding_and_not_a_fault) {
    Ltx2Job precise = tiny_job("f32", "none");
    precise.precision = "f32";
    ck_assert_int_eq(ltx2_generate(&precise, NULL, NULL), LTX2_OK);
    int64_t op = first_op("f32", LAYER "/linear");
    record("bad", "none", (Fault){op, 0, 100});
    ck_assert_int_lt(parting_of("f32", "bad", 0).op_a, 10);
    ck_assert_int_eq(parting_of("f32", "bad", 0.2).op_a, op);
    assert_outcome(shell("ltx2 compare f32 bad --tolerance 0.2"), 0,
                   text("error of about|Before it|again with --dump-ops-values %d\n", (int)op));
}

TEST(a_failed_run_keeps_its_ops_beside_the_old_file) {
    record("ops", "none", NO_FAULT);
    int64_t op = first_op("ops", LAYER "/linear");
    Error error = run_with_fault(tiny_job("ops", "none"), (Fault){op, 3, NAN});
    assert_outcome((Outcome){error.status, error.message}, STATUS_FAILED,
                   text("first NaN or infinity came from op %d, linear in " LAYER "|ops.failed", (int)op));
    ck_assert_str_eq(parting_of("ops", "ops", 0).verdict, "identical");
    ck_assert_int_eq(parting_of("ops", "ops.failed", 0.9).op_b, op);
    ck_assert_str_eq(parting_of("ops.failed", "ops.failed", 0.9).verdict, "nan");
    assert_outcome(shell(text("ltx2 inspect ops.failed --ops %d --row 0", (int)op)), 0, "nan|(1 not finite)");

    error = run_with_fault(tiny_job("ops", "none"), (Fault){.op = op});
    assert_outcome((Outcome){error.status, error.message}, STATUS_FAILED, text("broke. That was in op %d", (int)op));
    assert_outcome(shell("ltx2 compare ops ops.failed"), 0, "B failed   the device broke|unfinished: ");
}

// ---- Recording changes nothing, and equal runs agree

static const char *guide_flags(void) {
    return text("--num-frames 9 --image '%s' 8 1 0 --guide-attention 0.7", put_picture("guide.png", 1));
}

TEST(recording_changes_no_byte_and_no_counter, .runs = 2, .quick = 1) {
    static const char *const JOBS[] = {"--device cpu --num-frames 1", "--device emu --num-frames 1 --decoder conv"};
    const cJSON *plain = report_of_job(TINY_JOB " %s", JOBS[_i]);
    const cJSON *recorded = report_of_job(TINY_JOB " %s --dump-ops '%s'", JOBS[_i], scratch_path("ops"));
    ck_assert_str_eq(digests_of(plain), digests_of(recorded));
    ck_assert(cJSON_Compare(json_at(plain, "counters"), json_at(recorded, "counters"), true));
    ck_assert(!json_at(plain, "kernels") ||
              cJSON_Compare(json_at(plain, "kernels"), json_at(recorded, "kernels"), true));
    OpLog log = opened("ops");
    ck_assert_int_eq(log.count, counter(plain, "launches"));
    op_log_close(&log);
}

// These chapters make the same bytes, so any pair that parts is a wrong pair, or has memory in it that is not its op's.
TEST(chapters_with_the_same_bytes_never_part, .runs = 2, .quick = 1) {
    int stride = full_run() ? 1 : 7;
    const char *job = text(
        "%s --decoder %s %s", guide_flags(), _i ? "diffusion" : "conv",
        full_run() ? "" : "--pipeline one-stage --num-inference-steps 2 --cfg-form velocity --negative-prompt dog");
    for (int chapter = 1; chapter <= 8; chapter += stride) {
        assert_outcome(
            shell(text(GENERATE "%s --chapter %d --dump-ops-values none --dump-ops %d", job, chapter, chapter)), 0, "");
        for (int before = 1; before < chapter; before += stride) {
            Ltx2Parting parting = parting_of(text("%d", before), text("%d", chapter), 0);
            ck_assert_msg(parting.op_a == NO_OP, "%d and %d part in %s", before, chapter, parting.place);
            ck_assert_int_gt(parting.pairs, 2000);
        }
    }
    assert_outcome(shell("ltx2 compare 1 8"), 0, "Sequences  differ|pairs agree|no partner");
}

TEST(other_chunks_agree_and_other_jobs_do_not, .slow = true) {
    assert_outcome(shell(GENERATE "--num-frames 9 --dump-ops a --decode-chunk 2 && " GENERATE
                                  "--num-frames 9 --dump-ops b --decode-chunk 3 && ltx2 compare a b"),
                   0, "pairs agree");
    assert_outcome(shell(GENERATE "--dump-ops b --seed 3 && ltx2 compare a b"), 0, "differ in seed, frames|part at");
    assert_outcome(shell(GENERATE "--dump-ops a --seed 3 --with int8-weights && ltx2 compare a b"), 0,
                   "Sequences  differ|part at|may be the cause");
}

// ---- Patterns, listings and limits

TEST(a_pattern_matches_whole_words_or_numbers) {
    static const char *const YES[] = {"block1", "stage1/", "step1/*/block1", "video_*/linear", "*",
                                      "42",     "40-42",   "x, 7,42",        "block[01]",      "block1/*/linear"};
    static const char *const NO[] = {"block", "lock1", "block10", "stage1/block1", "4", "43-50", "42x", "", ",", "["};
    for (int i = 0; i < COUNT(YES); i++)
        ck_assert_msg(op_matches(YES[i], 42, LAYER, "linear"), "%s", YES[i]);
    for (int i = 0; i < COUNT(NO); i++)
        ck_assert_msg(!op_matches(NO[i], 42, LAYER, "linear"), "%s", NO[i]);
}

TEST(inspect_shows_a_row_of_each_op) {
    assert_outcome(run_generate("--prompt 'a red ball' --width 64 --height 64 --num-frames 1 --threads 1 "
                                "--dump-ops '%s' --dump-ops-values 'stage1/step0' --dump-ops-megabytes 2",
                                scratch_path("ops")),
                   0, "only the first 2 MB were kept");
    assert_outcome(shell("ltx2 inspect ops"), 0, "model pocket|stage1/step0/transformer|audio/vocoder");
    assert_outcome(shell("ltx2 inspect ops --ops stage2/step0/*/block1 --row 0"), 0, "attn1.to_q.weight|not kept");
    assert_outcome(shell("head ops >start; ltx2 inspect start --ops block9"), 2, "matches no op");
    assert_outcome(shell("ltx2 inspect start --ops 0 --row 5000"), 2, "past the end");

    // A tensor of one row has that row's figures in its summary, which was made from the device's memory.
    OpLog log = opened("ops");
    int64_t op = first_op("ops", "stage1/step0/*/block0/video_self/norm");
    const LoggedTensor *out = log.ops[op].wrote;
    ck_assert_int_eq(out->rows, 1);
    assert_outcome(shell(text("ltx2 inspect ops --ops %d --row 0 --columns %d", (int)op, (int)out->columns)), 0,
                   text(" %.4g | %.4g | %.4g\n", out->summary.least, out->summary.most, out->summary.rms));
    op_log_close(&log);
}

TEST(senseless_requests_are_refused) {
    static const char *const CASES[][2] = {
        {GENERATE "--dump-ops x --device dry", "--dump-ops|dry computes nothing"},
        {GENERATE "--dump-ops x --dump x", "--dump-ops x would overwrite"},
        {GENERATE "--dump-ops no/x", "folder does not exist"},
        {GENERATE "--dump-ops x --dump-ops-values block7", "'block7' matches no op"},
        {GENERATE "--wav x --dump-ops-values block0", "needs a file"},
        {"ltx2 ladder " TINY_JOB " --dump-ops x", "--dump-ops records one run"},
        {"ltx2 calibrate " TINY_JOB " --with sparse-attention --dump-ops x", "--dump-ops records one run"},
        {"ltx2 compare a b --tolerance 0.1", "--tolerance is for two files of --dump-ops"},
        {"ltx2 inspect x --row 1", "--row needs some ops"}};
    for (int i = 0; i < COUNT(CASES); i++)
        assert_outcome(shell(CASES[i][0]), 2, CASES[i][1]);
    ck_assert_str_eq(shell("ls -A -I .output").output, "");
}

static bool cancel_in_stage_1(const Ltx2Progress *progress, void *context) {
    ck_assert(progress->writing || !strstr(shell("ls -A").output, ".part"));
    return strcmp(progress->stage, "load") == 0;
}

TEST(a_full_disk_or_a_cancel_keeps_the_old_file) {
    assert_outcome(shell("echo old >ops; ulimit -f 200; " GENERATE "--dump-ops ops"), 1, "cannot write|ops: File too");
    Ltx2Job job = tiny_job("ops", NULL);
    job.on_progress = cancel_in_stage_1;
    ck_assert_int_eq(ltx2_generate(&job, NULL, NULL), LTX2_CANCELLED);
    ck_assert_str_eq(shell("ls -A -I .output; cat ops").output, "ops\nold\n");
}

// ---- Bad files

TEST(bad_files_are_refused) {
    static const char *const CASES[][2] = {{"head -c 10000 ops", "cut short after"},
                                           {"head -c 40 ops", "cut short in its first line"},
                                           {"sed 1s/:1,/:2,/ ops", "not version 1"},
                                           {"sed 9d ops", "damaged at line"},
                                           {"sed '4s/\"shape\":./&-/' ops", "damaged at line 4"},
                                           {"sed '3s/4\":\"..../4\":\"/' ops", "damaged at line 3"},
                                           {"cat ops ops", "damaged at line"},
                                           {"cat clip", "x is not a dump of ops"},
                                           {"true", "x is not a dump of ops"}};
    assert_outcome(shell(GENERATE "--dump-ops all --dump-ops-values 0 --dump clip && head -n 42 all >ops && "
                                  "echo '{\"ops\":40,\"finished\":true}' >>ops"),
                   0, "");
    for (int i = 0; i < COUNT(CASES); i++)
        assert_outcome(shell(text("%s >x; ltx2 compare ops x", CASES[i][0])), 2, CASES[i][1]);
    assert_outcome(shell("ltx2 compare ops ops --page x"), 2, "--page is for clips");
    assert_outcome(shell("ltx2 compare ops ops --tolerance -1"), 2, "out of range");
    assert_outcome(shell("ltx2 compare ops ops --report ops"), 2, "would overwrite");
    assert_outcome(shell("(printf '\\357\\273\\277'; sed 's/$/\\r/' ops) >x; ltx2 compare ops x"), 0, "identical");

    Ltx2Error error;
    ck_assert_int_eq(
        ltx2_compare(&(Ltx2Compare){.a = scratch_path("ops"), .b = scratch_path("clip")}, NULL, NULL, &error),
        LTX2_REFUSED);
    ck_assert(strstr(error.message, "holds no clip"));
}

// Whatever is made of a damaged file, it is not a crash, and one that has lost its end never passes.
TEST(damage_anywhere_is_survived) {
    record("ops", "0-20", NO_FAULT);
    assert_outcome(shell("head -n 50 ops >start"), 0, "");
    int64_t bytes;
    char *start = read_file(scratch_path("start"), &bytes);
    Random random = {4};
    for (int round = 0; round < (full_run() ? 1000 : 100); round++) {
        int64_t at = random_between(&random, 0, bytes - 1);
        char was = start[at], *table;
        start[at] = "0-9e\"{[,\n"[random_between(&random, 0, 9)];
        write_file(scratch_path("x"), start, round % 4 ? bytes : at);
        start[at] = was;
        Ltx2Parting parting;
        Ltx2Status status = ltx2_compare_ops(&(Ltx2Compare){.a = scratch_path("start"), .b = scratch_path("x")},
                                             &parting, &table, NULL);
        ck_assert(status == LTX2_REFUSED || parting.op_a != NO_OP);
        free(table);
        ltx2_list_ops(&(Ltx2OpListing){scratch_path("x"), "*", .row = {true, 0}}, &table, NULL);
        free(table);
    }
    free(start);
}
