// Jobs on ports: what runs where, what is counted, and what is said of a port that is wrong.
#include "devices/port/port.h"

#include <stdlib.h>

#include "devices/port/mirror.h"
#include "ops.h"
#include "port_card.h"
#include "program.h"
#include "weights/config.h"

static const char *built_port(const char *name) {
    return built_path(text("ports/lib%s.so", name));
}

static Ltx2Job tiny_job(const Ltx2Port *port) {
    Ltx2Job job = tiny_library_job();
    job.wav = scratch_path("a.wav");
    job.device = port ? NULL : "cpu";
    job.port = port;
    return job;
}

static Ltx2Outcome decline_all(Card *card, const Op *op) {
    return ltx2_decline("not today");
}

// ---- The reference in the port's place

// The table has every view, ring and overlap that an op allows, so this is the whole of what the mirror must handle.
START_TEST(the_reference_stands_in_for_any_op) {
    Error error = {0};
    Card card = {.judge = decline_all};
    Ltx2Port port = port_on(&card);
    Rig cpu = open_rig(cpu_open(1, NULL, &error), &error);
    Device *host = cpu_open(1, NULL, &error);
    Rig rig = open_rig(port_open(&port, NULL, host, &error), &error);
    for (int i = 0; i < OP_CASE_COUNT; i++)
        for (int seed = 0; seed < (full_run() ? 64 : 8); seed++) {
            Trial trial = start_trial(&OP_CASES[i], seed);
            char *want = run_trial(&trial, cpu), *got = run_trial(&trial, rig);
            assert_same_bytes(&trial, got, want, "through the mirror");
            free(want);
            free(got);
            end_trial(&trial);
        }
    Ltx2PortUse use = take_port_use(rig.device);
    ck_assert(use.op_count == OP_KINDS && use.moved_bytes > 0 && card.runs == 0);
    ck_assert_int_eq(take_port_use(rig.device).op_count, 0);
    close_rig(rig);
    close_rig(cpu);
    host->close(host);
}
END_TEST

START_TEST(a_full_mirror_gives_its_pages_back) {
    Error error = {0};
    int64_t bytes = 2 * (int64_t)GIB;
    Device *device = cpu_open(1, NULL, &error), *host = cpu_open(1, NULL, &error);
    Mirror mirror = {device,
                     host,
                     device->reserve(device, bytes, &error),
                     host->reserve(host, bytes, &error),
                     bytes,
                     .resident_bytes = (int64_t)GIB - 4};
    Tensor out = tensor_at(mirror.block, F32, 1, 1);
    for (int value = 1; value <= 2; value++) {
        run_in_mirror(&mirror, &(Op){OP_FILL, .fill = {out, (float)value}}, &error);
        ASSERT_OK(&error);
        ck_assert(element(out, 0, 0) == (float)value && load_element(mirror.copy, F32, 0) == (value == 1 ? 1 : 0));
    }
    device->close(device);
    host->close(host);
}
END_TEST

// So that results pass both ways all the time, attention's state among them.
static Ltx2Outcome take_by_chance(Card *card, const Op *op) {
    uint64_t draw = scramble((uint64_t)card->offers) % 4;
    return draw > 1 ? ltx2_done() : ltx2_decline(draw ? "odd" : "a line\nbreak and \xff");
}

static const struct {
    bool on_host;
    const char *chapter, *decoder, *precision;
} JOBS[] = {{false, "9", "diffusion", "bf16"}, {true, "8", "conv", "f32"},        {false, "13", "conv", "bf16"},
            {false, "1", "diffusion", "f32"},  {false, "5", "diffusion", "bf16"}, {true, "13", "diffusion", "bf16"}};

START_TEST(a_shared_job_has_the_cpus_bytes_and_counts_every_call) {
    Card card = {.judge = take_by_chance};
    Ltx2Port port = JOBS[_i].on_host ? port_on_host(&card) : port_on(&card);
    port.rope = NULL;
    Ltx2Image guide = {put_picture("guide.png", 1), .frame = 8, .strength = 0.7};
    static Ltx2Report on_cpu, shared;
    for (int i = 0; i < 2; i++) {
        Ltx2Job job = tiny_job(i ? &port : NULL);
        job.chapter = JOBS[_i].chapter;
        job.decoder = JOBS[_i].decoder;
        job.precision = JOBS[_i].precision;
        job.images = &guide;
        job.image_count = 1;
        job.guide_attention = 0.5;
        job.trace = _i % 2 ? NULL : scratch_path("trace.json");
        Ltx2Error error;
        ck_assert_msg(ltx2_generate(&job, i ? &shared : &on_cpu, &error) == LTX2_OK, "%s", error.message);
    }
    const Ltx2Report *cpu = &on_cpu, *report = &shared;
    ck_assert_str_eq(report->latents_sha256, cpu->latents_sha256);
    ck_assert_str_eq(report->frames_sha256, cpu->frames_sha256);
    ck_assert_str_eq(report->audio_sha256, cpu->audio_sha256);
    ck_assert(strcmp(report->device, "port") == 0 && strcmp(report->port.name, "card") == 0 && !cpu->port.name[0]);

    int64_t on_port = 0, on_reference = 0, flops = 0;
    for (const Ltx2PortOp *op = report->port.ops; op < report->port.ops + report->port.op_count; op++) {
        on_port += op->on_port;
        on_reference += op->on_reference;
        flops += op->flops;
        ck_assert_int_eq(op->on_reference > 0, op->why[0] != '\0');
        if (strcmp(op->name, "rope") == 0)
            ck_assert(op->on_port == 0 && strcmp(op->why, "not implemented") == 0);
        if (strcmp(op->name, "linear") == 0)
            ck_assert_msg(strlen(op->why) == strlen("odd; a line break and ?") && strstr(op->why, "line b"), "%s",
                          op->why);
    }
    ck_assert(on_port == card.runs && on_port > 0 && card.opens == 1 && card.closes == 1);
    ck_assert_int_eq(on_port + on_reference, report->counters.launches);
    ck_assert_int_eq(flops, report->counters.flops);
    ck_assert_int_eq(report->port.moved_bytes == 0, JOBS[_i].on_host);
}
END_TEST

// By one part in a hundred, which is less than the rounding errors of a whole run add up to.
static void swell_gelu(Card *card, Op *op) {
    run_rightly(card, op);
    Tensor out = op->tensors[0];
    for (int64_t m = 0; m < out.rows && op->kind == OP_MAP && op->map.function == MAP_GELU; m++)
        for (int64_t n = 0; n < out.columns; n++)
            set_element(out, m, n, 1.01f * element(out, m, n));
}

START_TEST(a_tolerance_holds_each_call_to_the_reference) {
    static Ltx2Report cpu, held;
    Card card = {.judge = take_by_chance, .kernel = swell_gelu};
    Ltx2Port port = JOBS[_i].on_host ? port_on_host(&card) : port_on(&card);
    Ltx2Job job = tiny_job(NULL);
    Ltx2Error error;
    job.chapter = JOBS[_i].chapter;
    job.decoder = JOBS[_i].decoder;
    ck_assert(ltx2_generate(&job, &cpu, NULL) == LTX2_OK);
    job.port_tolerance = 0.02;
    assert_outcome((Outcome){ltx2_generate(&job, NULL, &error), error.message}, LTX2_REFUSED, "needs a port");

    job.device = NULL;
    job.port = &port;
    ck_assert_msg(ltx2_generate(&job, &held, &error) == LTX2_OK, "%s", error.message);
    ck_assert_double_eq_tol(held.port.worst_error, 0.01, 0.002);
    ck_assert_str_eq(held.frames_sha256, cpu.frames_sha256);
    ck_assert_str_eq(held.audio_sha256, cpu.audio_sha256);

    job.port_tolerance = 0.005;
    job.dump_ops = scratch_path("ops.jsonl");
    assert_outcome((Outcome){ltx2_generate(&job, NULL, &error), error.message}, LTX2_FAILED,
                   "the port card has a relative error of 0.0|function gelu|map:gelu in text/");
}
END_TEST

START_TEST(many_reasons_are_cut_short) {
    char reasons[LTX2_REASON_SIZE] = "";
    for (int i = 0; i < 1000; i++)
        add_reason(reasons, text("%d rows", i));
    ck_assert(strncmp(reasons, "0 rows; 1 rows; ", 16) == 0 && strcmp(reasons + strlen(reasons) - 9, "rows; ...") == 0);
}
END_TEST

// ---- Ports that go wrong

static void assert_job_ends(const Ltx2Port *port, Ltx2Status status, const char *words) {
    Ltx2Job job = tiny_job(port);
    Ltx2Error error;
    write_file(job.wav, "old", 3);
    assert_outcome((Outcome){ltx2_generate(&job, NULL, &error), error.message}, status, words);
    char *kept = read_file(job.wav, NULL);
    ck_assert_str_eq(kept, "old");
    free(kept);
}

START_TEST(a_failed_call_ends_the_job) {
    static const char *const CALLS[] = {"open", "reserve", "upload", "download", "wait"};
    Card card = {.failing_call = CALLS[_i]};
    Ltx2Port port = port_on(&card);
    assert_job_ends(&port, LTX2_FAILED, text("the port card failed in %s: the bus is down", CALLS[_i]));
    ck_assert_int_eq(card.closes, _i > 0);
}
END_TEST

static Ltx2Outcome fail_in_rope(Card *card, const Op *op) {
    return op->kind == OP_ROPE ? ltx2_fail("out of scratch") : ltx2_done();
}

static void spoil_rope(Card *card, Op *op) {
    run_rightly(card, op);
    if (op->kind == OP_ROPE)
        set_element(op->rope.out, 0, 0, NAN);
}

static Ltx2Outcome reserve_nothing(void *state, int64_t bytes, void **block) {
    return ltx2_done();
}

START_TEST(a_broken_port_is_named) {
    Card failing = {.judge = fail_in_rope}, spoiling = {.kernel = spoil_rope}, small = {.capacity = 1000}, plain = {0};
    Ltx2Port ports[] = {port_on(&failing), port_on(&spoiling), port_on(&small), port_on(&plain)};
    ports[3].reserve = reserve_nothing;
    assert_job_ends(&ports[0], LTX2_FAILED, "the port card failed in rope: out of scratch");
    assert_job_ends(&ports[1], LTX2_FAILED, "a NaN|ltx2 conformance");
    Ltx2Job held = tiny_job(&ports[1]);
    Ltx2Error error;
    held.port_tolerance = 1;
    assert_outcome((Outcome){ltx2_generate(&held, NULL, &error), error.message}, LTX2_FAILED, "error of inf in rope");
    assert_job_ends(&ports[2], LTX2_REFUSED, "the port has 0.0 GiB");
    assert_job_ends(&ports[3], LTX2_FAILED, "reserved a block at 0|a multiple of 256");
}
END_TEST

START_TEST(an_ill_made_port_is_refused) {
    Card card = {0};
    Ltx2Port ports[] = {port_on(&card), port_on(&card), port_on(&card), port_on(&card), port_on_host(&card)};
    ports[0].version = 0;
    ports[1].bytes = 8;
    ports[2].name = NULL;
    ports[3].download = NULL;
    ports[4].wait = ports[0].wait;
    const char *words[] = {"no version|LTX2_PORT_START", "size of 8", "no name", "all three", "`wait`"};
    for (int i = 0; i < COUNT(ports); i++)
        assert_job_ends(&ports[i], LTX2_REFUSED, words[i]);
    Ltx2Port port = port_on(&card);
    Ltx2Job job = tiny_job(&port);
    job.device = "cpu";
    ck_assert(ltx2_generate(&job, NULL, NULL) == LTX2_REFUSED && card.opens == 0);
}
END_TEST

// ---- Ports of other ages

// One that was built when the list ended before `yuv` is shorter, and one from the future is longer.
START_TEST(a_port_may_know_fewer_ops_or_more) {
    Error error = {0};
    Card card = {0};
    Ltx2Port today = port_on(&card);
    today.bytes = _i ? sizeof today + 16 : offsetof(Ltx2Port, yuv);
    Ltx2Port *port = memset(malloc(today.bytes), 0xff, today.bytes);
    memcpy(port, &today, (size_t)smaller(today.bytes, sizeof today));
    Device *host = cpu_open(1, NULL, &error), *device = port_open(port, NULL, host, &error);
    ASSERT_OK(&error);
    ck_assert(port_has(device, OP_BLEND) && port_has(device, OP_YUV) == _i);
    device->close(device);
    host->close(host);
    free(port);
}
END_TEST

START_TEST(the_guide_lists_every_op) {
    char *guide = read_file("docs/porting.md", NULL);
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        ck_assert_msg(strstr(strstr(guide, "## From one op to all"), text(" `%s`", op_name(kind))),
                      "docs/porting.md lacks %s", op_name(kind));
    free(guide);
}
END_TEST

// ---- From a file, through the program

START_TEST(the_example_runs_from_its_file) {
    const char *job = TINY_JOB " --decoder conv --chapter 8";
    const cJSON *report = report_of_job("%s --device '%s'", job, built_port("mine"));
    ck_assert_str_eq(digests_of(report), digests_of(report_of_job("%s --device cpu", job)));
    ck_assert_str_eq(json_at(report, "port.name")->valuestring, "mine");
    ck_assert(json_at(report, "port.ops.multiply_add.on_port")->valuedouble > 0);
    ck_assert_str_eq(json_at(report, "port.ops.linear.why")->valuestring, "not implemented");

    // A bare name is a file in this folder, and not one for the loader to search for.
    Outcome outcome;
    outcome.status = run_shell(text("program=$(realpath '%s') && cp '%s' '%s' && cd '%s' && \"$program\" generate %s "
                                    "--device Mine.SO --wav a.wav",
                                    program_path(), built_port("mine"), scratch_path("Mine.SO"), scratch_path(""), job),
                               &outcome.output);
    assert_outcome(outcome, 0, "multiply_add|not implemented|The port mine ran |crossed between them");
}
END_TEST

START_TEST(the_ladder_and_the_calibration_count_too) {
    const char *command = _i ? "calibrate" : "ladder --chapters 7-8 --gate-only";
    Outcome outcome;
    outcome.status = run_shell(
        text("'%s' %s " TINY_JOB " --decoder conv %s --device '%s' --report '%s'", program_path(), command,
             _i ? "--width 384 --height 384 --num-frames 81 --pipeline one-stage --num-inference-steps 2" : "",
             built_port("mine"), scratch_path("r.json")),
        &outcome.output);
    assert_outcome(outcome, 0, _i ? "The port mine ran" : "In chapter 8 the reference ran|The gate holds");
    char *json = read_file(scratch_path("r.json"), NULL);
    cJSON *report = cJSON_Parse(json);
    const cJSON *run = _i ? report : cJSON_GetArrayItem(json_at(report, "chapters"), 1), *op;
    double calls = 0;
    cJSON_ArrayForEach(op, json_at(run, "port.ops")) {
        calls += json_at(op, "on_port")->valuedouble + json_at(op, "on_reference")->valuedouble;
    }
    ck_assert(_i ? calls > 0 : calls == (double)counter(run, "launches")); // of that run alone
    cJSON_Delete(report);
    free(json);
}
END_TEST

START_TEST(a_file_that_is_no_port_is_refused) {
    int64_t bytes;
    char *whole = read_file(built_port("mine"), &bytes);
    write_file(scratch_path("cut.so"), whole, bytes / 2);
    write_file(scratch_path("whole.so"), whole, bytes);
    write_file(scratch_path("empty.so"), "", 0);
    free(whole);
    const char *files[][2] = {{scratch_path("absent.so"), "No such file"},
                              {scratch_path(""), "is not a file"},
                              {scratch_path("empty.so"), "not a shared object|-shared"},
                              {"examples/device/mine.c", "not a shared object"},
                              {scratch_path("cut.so"), "cut short"},
                              {built_port("nameless"), "no symbol ltx2_port"},
                              {built_port("unlinked"), "missing_driver_call"},
                              {built_port("newer"), "version 99|Build it again"},
                              {"mine", "cpu, cuda, emu or dry|./libmine.so"}};
    for (int i = 0; i < COUNT(files); i++)
        assert_outcome(run_generate(TINY_JOB " --wav '%s' --device '%s'", scratch_path("a.wav"), files[i][0]), 2,
                       files[i][1]);
    assert_outcome(
        run_generate(TINY_JOB " --report '%s' --device '%s'", scratch_path("whole.so"), scratch_path("whole.so")), 2,
        "would overwrite the file of --device");
}
END_TEST

// ---- The conformance command. tests/conformance.c has its checks.

static Outcome run_conformance(const char *flags) {
    Outcome outcome;
    outcome.status = run_shell(text("'%s' conformance %s", program_path(), flags), &outcome.output);
    return outcome;
}

START_TEST(the_command_tests_a_file) {
    const char *mine = text("--device '%s'", built_port("mine")), *path = scratch_path("r.json");
    assert_outcome(run_conformance(text("%s --trials 8 --report '%s'", mine, path)), 0,
                   "rows chosen by an index|Not implemented: linear|1 passed, 0 failed|was skipped");
    char *json = read_file(path, NULL);
    cJSON *report = cJSON_Parse(json);
    ck_assert_str_eq(json_at(report, "ops.multiply_add.verdict")->valuestring, "passed");
    ck_assert_str_eq(json_at(report, "ops.yuv.verdict")->valuestring, "unimplemented");
    ck_assert(json_at(report, "ops.multiply_add.declined")->valuedouble > 0);
    cJSON_Delete(report);
    free(json);
    assert_outcome(run_conformance(text("%s --op rope", mine)), 1, "nothing was tested");
    assert_outcome(run_conformance(text("--device '%s'", built_port("crashing"))), 1,
                   "crashed|libcrashing.so --op fill --trial 1");
}
END_TEST

START_TEST(the_command_refuses_bad_input) {
    const char *cases[][2] = {{"", "--device"},
                              {"--device dry", "computes nothing"},
                              {"--device ./absent.so", "No such file"},
                              {"--device cpu --op matmul", "matmul|linear, rotate_quantize"},
                              {"--device cpu --trials 100001", "out of range"},
                              {"--device cpu --trials 2 --trial 1", "contradict"},
                              {"--device cpu --prompt fox", "no flag --prompt"},
                              {"--device cpu --report absent/r.json", "absent"}};
    for (int i = 0; i < COUNT(cases); i++)
        assert_outcome(run_conformance(cases[i][0]), 2, cases[i][1]);
    assert_outcome(run_conformance("--help"), 0, "Examples|--trials");
}
END_TEST

SUITE(port) {
    add_test(suite, the_reference_stands_in_for_any_op, 1);
    add_slow_test(NULL, suite, a_shared_job_has_the_cpus_bytes_and_counts_every_call, 3, COUNT(JOBS));
    add_slow_test(NULL, suite, a_tolerance_holds_each_call_to_the_reference, 2, COUNT(JOBS));
    add_test(suite, a_full_mirror_gives_its_pages_back, 1);
    add_test(suite, many_reasons_are_cut_short, 1);
    add_test(suite, a_failed_call_ends_the_job, 5);
    add_test(suite, a_broken_port_is_named, 1);
    add_test(suite, an_ill_made_port_is_refused, 1);
    add_test(suite, a_port_may_know_fewer_ops_or_more, 2);
    add_test(suite, the_guide_lists_every_op, 1);
    add_test(suite, the_example_runs_from_its_file, 1);
    add_slow_test(NULL, suite, the_ladder_and_the_calibration_count_too, 1, 2);
    add_test(suite, a_file_that_is_no_port_is_refused, 1);
    add_test(suite, the_command_tests_a_file, 1);
    add_test(suite, the_command_refuses_bad_input, 1);
}
