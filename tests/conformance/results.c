#include "tests/conformance/conformance.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/shared/writer.h"
#include "runtime/json.h"

typedef enum { OP_PASSED, OP_FAILED, OP_DECLINED, OP_UNIMPLEMENTED } OpVerdict;
static const char *const VERDICTS[] = {"passed", "failed", "declined", "unimplemented"};

static OpVerdict verdict_on(const Score *score) {
    return !score->is_implemented ? OP_UNIMPLEMENTED
           : score->failed        ? OP_FAILED
           : score->passed        ? OP_PASSED
                                  : OP_DECLINED;
}

Ltx2Verdicts verdicts_of(const Conformance *test) {
    int counts[COUNT(VERDICTS)] = {0};
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        counts[verdict_on(&test->scores[kind])] += test->was_asked[kind];
    return (Ltx2Verdicts){counts[OP_PASSED], counts[OP_FAILED], counts[OP_DECLINED], counts[OP_UNIMPLEMENTED]};
}

// ---- Text

static void print_command(FILE *file, const Ltx2Conformance *options, OpKind kind, int trial) {
    if (options->port) { // which has no file to name
        fprintf(file, "ltx2_conformance with .op = \"%s\", .trial = %d", op_name(kind), trial);
        return;
    }
    fputs("ltx2 conformance --device ", file);
    write_shell_word(file, options->device);
    if (options->kernels)
        fprintf(file, " --kernels %s", options->kernels);
    if (options->threads)
        fprintf(file, " --threads %d", options->threads);
    fprintf(file, " --op %s --trial %d", op_name(kind), trial);
}

char *rerun_command(const Conformance *test, OpKind kind, int trial, Error *error) {
    MemoryFile table;
    if (begin_text(&table, error))
        print_command(table.stream, &test->options, kind, trial);
    return end_text(&table, error);
}

static void print_row(FILE *file, OpKind kind, const Score *score) {
    char exact[48] = "-";
    if (score->results > 0)
        snprintf(exact, sizeof exact, "%" PRId64 " of %" PRId64, score->exact_results, score->results);
    fprintf(file, "%-17s %-8s %7" PRId64 " %7" PRId64 " %9" PRId64 " %12s%s%s\n", op_name(kind),
            score->failed ? "FAILED" : VERDICTS[verdict_on(score)], score->passed, score->failed, score->declined,
            exact, score->declined ? "  " : "", score->why_declined);
}

static void print_unimplemented(FILE *file, const Conformance *test) {
    int column = fprintf(file, "\nNot implemented:");
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        if (test->was_asked[kind] && !test->scores[kind].is_implemented)
            column =
                column > 80 ? fprintf(file, "\n  %s", op_name(kind)) : column + fprintf(file, " %s", op_name(kind));
    fputc('\n', file);
}

static void print_failure(FILE *file, const Conformance *test, OpKind kind) {
    const Score *score = &test->scores[kind];
    fprintf(file, "\n%s first failed the check \"%s\" in trial %d of the case \"%s\":\n  %s\n  operands: %s\n  rerun: ",
            op_name(kind), score->first_failure.check, score->first_failure.trial, score->first_failure.op_case,
            score->first_failure.message, score->first_failure.operands.text);
    print_command(file, &test->options, kind, score->first_failure.trial);
    fputc('\n', file);
}

static void print_table(FILE *file, const Conformance *test) {
    Ltx2Verdicts verdicts = verdicts_of(test);
    if (test->options.trial)
        fprintf(file, "Conformance of %s, in trial %d of each case\n", test->device, test->options.trial);
    else
        fprintf(file, "Conformance of %s, in %d trials of each case\n", test->device, test->options.trials);
    if (verdicts.passed + verdicts.failed + verdicts.declined > 0)
        fprintf(file, "\n%-26s %7s %17s %12s\n%-17s %-8s %7s %7s %9s %12s  %s\n", "", "checks", "", "reference's", "op",
                "verdict", "passed", "failed", "declined", "bytes", "why declined");
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        if (test->was_asked[kind] && test->scores[kind].is_implemented)
            print_row(file, kind, &test->scores[kind]);
    if (verdicts.unimplemented > 0)
        print_unimplemented(file, test);
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        if (test->scores[kind].failed)
            print_failure(file, test, kind);
    if (test->why_not_far[0])
        fprintf(file, "\nThe check \"far rows\" was skipped: %s.\n", test->why_not_far);
    fprintf(file, "\nOps: %d passed, %d failed, %d declined every trial, %d not implemented.\n", verdicts.passed,
            verdicts.failed, verdicts.declined, verdicts.unimplemented);
}

char *conformance_table(const Conformance *test, Error *error) {
    MemoryFile table;
    if (begin_text(&table, error))
        print_table(table.stream, test);
    return end_text(&table, error);
}

// ---- JSON

static void add_failure(cJSON *json, const Conformance *test, OpKind kind, Error *error) {
    const Score *score = &test->scores[kind];
    char *command = rerun_command(test, kind, score->first_failure.trial, error);
    json_add_string(json, "case", score->first_failure.op_case);
    json_add_number(json, "trial", score->first_failure.trial);
    json_add_string(json, "check", score->first_failure.check);
    json_add_string(json, "message", score->first_failure.message);
    json_add_string(json, "operands", score->first_failure.operands.text);
    json_add_string(json, "rerun", command ? command : "");
    free(command);
}

static void add_op(cJSON *json, const Conformance *test, OpKind kind, Error *error) {
    const Score *score = &test->scores[kind];
    json_add_string(json, "verdict", VERDICTS[verdict_on(score)]);
    json_add_number(json, "passed", (double)score->passed);
    json_add_number(json, "failed", (double)score->failed);
    json_add_number(json, "declined", (double)score->declined);
    json_add_number(json, "results", (double)score->results);
    json_add_number(json, "exact_results", (double)score->exact_results);
    if (score->declined)
        json_add_string(json, "why_declined", score->why_declined);
    if (score->failed)
        add_failure(json_add_object(json, "first_failure"), test, kind, error);
}

cJSON *conformance_as_json(const Conformance *test, Error *error) {
    Ltx2Verdicts verdicts = verdicts_of(test);
    cJSON *json = cJSON_CreateObject();
    json_add_string(json, "device", test->device);
    json_add_number(json, "trials", test->options.trials);
    json_add_number(json, "passed", verdicts.passed);
    json_add_number(json, "failed", verdicts.failed);
    json_add_number(json, "declined", verdicts.declined);
    json_add_number(json, "unimplemented", verdicts.unimplemented);
    if (test->why_not_far[0])
        json_add_string(json, "far_rows_skipped", test->why_not_far);
    cJSON *ops = json_add_object(json, "ops");
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        if (test->was_asked[kind])
            add_op(json_add_object(ops, op_name(kind)), test, kind, error);
    return json;
}
