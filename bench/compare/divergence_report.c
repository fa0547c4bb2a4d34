// A divergence for the terminal, where the verdict comes last, and as JSON for --report.
#include "bench/compare/divergence.h"

#include <inttypes.h>
#include <math.h>

#include "bench/instruments/report.h"

#define LABEL "%-11s"

static void print_op(FILE *file, const OpLog *log, int64_t number) {
    const LoggedOp *op = &log->ops[number];
    fprintf(file, "op %" PRId64 ", %s", number, op->op);
    if (op->count > 0)
        fprintf(file, " [%" PRId64 ", %" PRId64 "]", op->wrote[0].rows, op->wrote[0].columns);
    fprintf(file, " in %s", op->place);
}

static void print_in_each(FILE *file, const OpLog logs[RUNS], const int64_t numbers[RUNS]) {
    for (int run = A; run < RUNS; run++)
        if (numbers[run] != NO_OP) {
            fprintf(file, "  in %-6s", LETTERS[run]);
            print_op(file, &logs[run], numbers[run]);
            fputc('\n', file);
        }
}

// ---- The runs

// These change what is asked for, and not only how it is computed.
static void print_other_job(FILE *file, const OpLog logs[RUNS]) {
    static const char *const SETTINGS[] = {"prompt", "seed", "size", "frames", "pipeline", "model", "decoder"};
    int count = 0;
    for (int i = 0; i < COUNT(SETTINGS); i++)
        if (strcmp(string_at(logs[A].job, "%s", SETTINGS[i]), string_at(logs[B].job, "%s", SETTINGS[i])) != 0)
            fprintf(file, "%s%s", count++ ? ", " : "Jobs       differ in ", SETTINGS[i]);
    fputs(count ? "\n" : "", file);
}

static void write_stages(Writer writer, const Divergence *divergence) {
    Table table = {writer, .columns = "lr"};
    add_cells(&table, "stage    \tops in A\tops in B\t  paired\t  parted\tworst error\n");
    for (const StageTally *tally = divergence->stages; tally < divergence->stages + divergence->stage_count; tally++)
        add_cells(&table, "%s\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%s\n", tally->name, tally->ops[A],
                  tally->ops[B], tally->pairs, tally->parted,
                  tally->pairs ? phrase("%.2g", fabs(tally->worst_error)).text : "-");
    fputc('\n', writer.file);
    write_table(&table);
    fputc('\n', writer.file);
}

static void print_sequences(FILE *file, const Divergence *divergence) {
    if (!sequences_differ(divergence))
        return;
    fprintf(file, LABEL "differ, so ops are paired by place, name and shape. The first that are unlike:\n",
            "Sequences");
    print_in_each(file, divergence->logs, (int64_t[RUNS]){divergence->alike, divergence->alike});
}

static void print_troubles(FILE *file, const OpLog *log, const char *letter) {
    if (log->first_nan != NO_OP) {
        fprintf(file, "NaN in %-4sthe first NaN or infinity is from ", letter);
        print_op(file, log, log->first_nan);
        fputc('\n', file);
    } else if (log->failure) {
        fprintf(file, "%s failed   %s\n", letter, log->failure);
    }
}

// ---- The first pair that parts

static void print_element(FILE *file, const char *label, Element element) {
    fprintf(file, LABEL "row %" PRId64 ", column %" PRId64 ": %.9g in A, %.9g in B\n", label, element.row,
            element.column, element.of[A], element.of[B]);
}

static void print_size(FILE *file, const Divergence *divergence, const LoggedTensor *a, const LoggedTensor *b) {
    const Difference *difference = &divergence->difference;
    fprintf(file, LABEL "`%s` ", "Size", a->name);
    if (isnan(difference->error))
        fprintf(file, "has %" PRId64 " values that are not finite in A, and %" PRId64 " in B", a->summary.not_finite,
                b->summary.not_finite);
    else if (a->packed)
        fputs("is packed bytes, which have no relative error", file);
    else
        fprintf(file, "has a relative error of %s%.2g", difference->exact ? "" : "about ", difference->error);
    if (difference->exact)
        fprintf(file, "; %" PRId64 " of its %" PRId64 " values differ", difference->count, a->rows * a->columns);
    fputc('\n', file);
    if (difference->count > 0)
        print_element(file, "First", difference->first);
    if (difference->count > 1)
        print_element(file, "Worst", difference->worst);
}

static void print_next(FILE *file, const Divergence *divergence) {
    int64_t letters = 0;
    const LoggedOp *op = &divergence->logs[A].ops[divergence->op[A]];
    for (int i = 0; i < op->count; i++)
        letters += letters_for(op->wrote[i].rows * op->wrote[i].columns, F32);
    fprintf(file, LABEL "to see the values, run both jobs again with --dump-ops-values %" PRId64, "Next",
            divergence->op[A]);
    if (divergence->op[B] != divergence->op[A])
        fprintf(file, ",%" PRId64, divergence->op[B]);
    if (letters > DEFAULT_MEGABYTES * 1000000 / 2)
        fprintf(file, " --dump-ops-megabytes %" PRId64, divide_up(2 * letters, 1000000));
    fputc('\n', file);
}

static void print_first_pair(FILE *file, const Divergence *divergence) {
    const LoggedOp *a = &divergence->logs[A].ops[divergence->op[A]], *b = &divergence->logs[B].ops[divergence->op[B]];
    fprintf(file, LABEL "the runs part at ", "Verdict");
    print_op(file, &divergence->logs[A], divergence->op[A]);
    if (divergence->op[B] != divergence->op[A])
        fprintf(file, " (B's op %" PRId64 ")", divergence->op[B]);
    fputc('\n', file);
    if (a->weight || b->weight)
        fprintf(file, LABEL "%s\n", "Weight", a->weight ? a->weight : b->weight);
    print_size(file, divergence, &a->wrote[divergence->difference.tensor], &b->wrote[divergence->difference.tensor]);
    if (divergence->error_before > 0)
        fprintf(file, LABEL "no pair's error is above %.2g\n", "Before it", divergence->error_before);
    if (divergence->unpaired[A] || divergence->unpaired[B])
        fprintf(file, LABEL "ops before it may be the cause: %" PRId64 " in A and %" PRId64 " in B. The last:\n",
                "Unpaired", divergence->unpaired[A], divergence->unpaired[B]);
    print_in_each(file, divergence->logs, divergence->last_unpaired);
    if (!divergence->difference.exact)
        print_next(file, divergence);
}

static void print_agreement(FILE *file, const Divergence *divergence) {
    const OpLog *logs = divergence->logs;
    fprintf(file, LABEL, "Verdict");
    if (divergence->verdict == HAS_NAN)
        fputs("a run has a NaN, in an op that has no partner\n", file);
    else if (divergence->pairs == 0)
        fputs("none: no op of A could be paired with one of B\n", file);
    else if (divergence->verdict == IDENTICAL)
        fprintf(file, "identical: all %" PRId64 " ops wrote the same values\n", divergence->pairs);
    else if (divergence->verdict == CLOSE)
        fprintf(file, "close: all %" PRId64 " ops are within %g, and the largest error is %.2g\n", divergence->pairs,
                divergence->tolerance, divergence->error_before);
    else
        fprintf(file,
                "%sthe %" PRId64 " pairs agree%s. %" PRId64 " ops of A and %" PRId64
                " of B have no partner, and were not compared\n",
                divergence->verdict == UNFINISHED ? "unfinished: " : "", divergence->pairs,
                divergence->tolerance > 0 ? " within the tolerance" : "", logs[A].count - divergence->pairs,
                logs[B].count - divergence->pairs);
    if (divergence->verdict == PAIRS_AGREE)
        fprintf(file, LABEL "to know whether the clips agree too, compare the files of --dump\n", "Next");
}

void write_divergence(Writer writer, const Divergence *divergence) {
    FILE *file = writer.file;
    for (int run = A; run < RUNS; run++)
        print_log_heading(file, LETTERS[run], &divergence->logs[run]);
    print_other_job(file, divergence->logs);
    write_stages(writer, divergence);
    print_sequences(file, divergence);
    for (int run = A; run < RUNS; run++)
        print_troubles(file, &divergence->logs[run], LETTERS[run]);
    (divergence->op[A] != NO_OP ? print_first_pair : print_agreement)(file, divergence);
}

// ---- JSON. cJSON writes a NaN or an infinity as null

const char *divergence_verdict_name(DivergenceVerdict verdict) {
    static const char *const NAMES[] = {
        [IDENTICAL] = "identical", [CLOSE] = "close",           [PAIRS_AGREE] = "pairs-agree", [DIFFER] = "differ",
        [HAS_NAN] = "nan",         [UNFINISHED] = "unfinished", [UNRELATED] = "unrelated"};
    return NAMES[verdict];
}

// Adds the member as an object and returns it, or else as null.
static cJSON *add_object_if(bool exists, cJSON *json, const char *name) {
    if (exists)
        return json_add_object(json, name);
    json_add(json, name, cJSON_CreateNull());
    return NULL;
}

static void add_op(cJSON *json, const char *name, const OpLog *log, int64_t number) {
    cJSON *op = add_object_if(number != NO_OP, json, name);
    if (!op)
        return;
    add_count(op, "number", number);
    json_add_string(op, "place", log->ops[number].place);
    json_add_string(op, "op", log->ops[number].op);
}

static void add_run(cJSON *json, const Divergence *divergence, int run) {
    const OpLog *log = &divergence->logs[run];
    json_add_string(json, "name", log->name);
    json_add(json, "job", cJSON_Duplicate(log->job, true));
    add_count(json, "ops", log->count);
    json_add_bool(json, "finished", log->end == RUN_FINISHED);
    add_op(json, "first_nan", log, log->first_nan);
    add_op(json, "first_unlike", log, sequences_differ(divergence) ? divergence->alike : NO_OP);
    add_op(json, "last_unpaired", log, divergence->last_unpaired[run]);
}

static void add_element(cJSON *json, const char *name, const Difference *difference, Element element) {
    json = add_object_if(difference->count > 0, json, name);
    if (!json)
        return;
    add_count(json, "row", element.row);
    add_count(json, "column", element.column);
    for (int run = A; run < RUNS; run++)
        json_add_number(json, KEYS[run], element.of[run]);
}

static void add_first_pair(cJSON *json, const Divergence *divergence) {
    const Difference *difference = &divergence->difference;
    const LoggedOp *op = &divergence->logs[A].ops[divergence->op[A]];
    const LoggedTensor *tensor = &op->wrote[difference->tensor];
    add_count(json, "op_a", divergence->op[A]);
    add_count(json, "op_b", divergence->op[B]);
    json_add_string(json, "place", op->place);
    json_add_string(json, "op", op->op);
    json_add(json, "weight", op->weight ? cJSON_CreateString(op->weight) : cJSON_CreateNull());
    json_add_string(json, "tensor", tensor->name);
    add_count(json, "rows", tensor->rows);
    add_count(json, "columns", tensor->columns);
    json_add_number(json, "relative_error", difference->error);
    json_add_bool(json, "estimated", !difference->exact);
    json_add(json, "elements", difference->exact ? cJSON_CreateNumber((double)difference->count) : cJSON_CreateNull());
    add_element(json, "first", difference, difference->first);
    add_element(json, "worst", difference, difference->worst);
}

cJSON *divergence_as_json(const Divergence *divergence, Error *error) {
    cJSON *json = cJSON_CreateObject();
    json_add_string(json, "verdict", divergence_verdict_name(divergence->verdict));
    json_add_number(json, "tolerance", divergence->tolerance);
    add_count(json, "pairs", divergence->pairs);
    json_add_number(json, "error_before", divergence->error_before);
    cJSON *first = add_object_if(divergence->op[A] != NO_OP, json, "parting");
    if (first)
        add_first_pair(first, divergence);
    for (int run = A; run < RUNS; run++)
        add_run(json_add_object(json, KEYS[run]), divergence, run);
    cJSON *stages = json_add_object(json, "stages");
    for (const StageTally *tally = divergence->stages; tally < divergence->stages + divergence->stage_count; tally++) {
        cJSON *stage = json_add_object(stages, tally->name);
        add_count(stage, "ops_a", tally->ops[A]);
        add_count(stage, "ops_b", tally->ops[B]);
        add_count(stage, "pairs", tally->pairs);
        add_count(stage, "parted", tally->parted);
        json_add_number(stage, "worst_error", tally->worst_error);
    }
    json_check(json, error);
    return json;
}
