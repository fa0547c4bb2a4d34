// A parting for the terminal. The verdict comes last, with what is known of the op.
#include <inttypes.h>
#include <math.h>

#include "bench/compare/parting.h"

#define LABEL "%-11s"

static const char *const LETTERS[RUNS] = {"A", "B"};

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

static const char *setting_of(const OpLog *log, const char *name) {
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(log->job, name));
    return value ? value : "";
}

// These change what is asked for, and not only how it is computed.
static void print_other_job(FILE *file, const OpLog logs[RUNS]) {
    static const char *const SETTINGS[] = {"prompt", "seed", "size", "frames", "pipeline", "model", "decoder"};
    int count = 0;
    for (int i = 0; i < COUNT(SETTINGS); i++)
        if (strcmp(setting_of(&logs[A], SETTINGS[i]), setting_of(&logs[B], SETTINGS[i])) != 0)
            fprintf(file, "%s%s", count++ ? ", " : "Jobs       differ in ", SETTINGS[i]);
    fputs(count ? "\n" : "", file);
}

static void print_stages(FILE *file, const Parting *parting) {
    fputs("\nstage      ops in A  ops in B    paired    parted  worst error\n", file);
    for (const StageTally *tally = parting->stages; tally < parting->stages + parting->stage_count; tally++) {
        fprintf(file, "%-9s%10" PRId64 "%10" PRId64 "%10" PRId64 "%10" PRId64, tally->name, tally->ops[A],
                tally->ops[B], tally->pairs, tally->parted);
        fprintf(file, tally->pairs ? "%13.2g\n" : "            -\n", fabs(tally->worst_error));
    }
    fputc('\n', file);
}

static void print_sequences(FILE *file, const Parting *parting) {
    if (!sequences_differ(parting))
        return;
    fprintf(file, LABEL "differ, so ops are paired by place, name and shape. The first that are unlike:\n",
            "Sequences");
    print_in_each(file, parting->logs, (int64_t[RUNS]){parting->alike, parting->alike});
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

static void print_size(FILE *file, const Parting *parting, const LoggedTensor *a, const LoggedTensor *b) {
    const Difference *difference = &parting->difference;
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

static void print_next(FILE *file, const Parting *parting) {
    int64_t letters = 0;
    const LoggedOp *op = &parting->logs[A].ops[parting->op[A]];
    for (int i = 0; i < op->count; i++)
        letters += letters_for(op->wrote[i].rows * op->wrote[i].columns, F32);
    fprintf(file, LABEL "to see the values, run both jobs again with --dump-ops-values %" PRId64, "Next",
            parting->op[A]);
    if (parting->op[B] != parting->op[A])
        fprintf(file, ",%" PRId64, parting->op[B]);
    if (letters > DEFAULT_MEGABYTES * 1000000 / 2)
        fprintf(file, " --dump-ops-megabytes %" PRId64, divide_up(2 * letters, 1000000));
    fputc('\n', file);
}

static void print_first_pair(FILE *file, const Parting *parting) {
    const LoggedOp *a = &parting->logs[A].ops[parting->op[A]], *b = &parting->logs[B].ops[parting->op[B]];
    fprintf(file, LABEL "the runs part at ", "Verdict");
    print_op(file, &parting->logs[A], parting->op[A]);
    if (parting->op[B] != parting->op[A])
        fprintf(file, " (B's op %" PRId64 ")", parting->op[B]);
    fputc('\n', file);
    if (a->weight || b->weight)
        fprintf(file, LABEL "%s\n", "Weight", a->weight ? a->weight : b->weight);
    print_size(file, parting, &a->wrote[parting->difference.tensor], &b->wrote[parting->difference.tensor]);
    if (parting->error_before > 0)
        fprintf(file, LABEL "no pair's error is above %.2g\n", "Before it", parting->error_before);
    if (parting->unpaired[A] || parting->unpaired[B])
        fprintf(file, LABEL "ops before it may be the cause: %" PRId64 " in A and %" PRId64 " in B. The last:\n",
                "Unpaired", parting->unpaired[A], parting->unpaired[B]);
    print_in_each(file, parting->logs, parting->last_unpaired);
    if (!parting->difference.exact)
        print_next(file, parting);
}

static void print_agreement(FILE *file, const Parting *parting) {
    const OpLog *logs = parting->logs;
    fprintf(file, LABEL, "Verdict");
    if (parting->verdict == HAS_NAN)
        fputs("a run has a NaN, in an op that has no partner\n", file);
    else if (parting->pairs == 0)
        fputs("none: no op of A could be paired with one of B\n", file);
    else if (parting->verdict == IDENTICAL)
        fprintf(file, "identical: all %" PRId64 " ops wrote the same values\n", parting->pairs);
    else if (parting->verdict == CLOSE)
        fprintf(file, "close: all %" PRId64 " ops are within %g, and the largest error is %.2g\n", parting->pairs,
                parting->tolerance, parting->error_before);
    else
        fprintf(file,
                "%sthe %" PRId64 " pairs agree%s. %" PRId64 " ops of A and %" PRId64
                " of B have no partner, and were not compared\n",
                parting->verdict == UNFINISHED ? "unfinished: " : "", parting->pairs,
                parting->tolerance > 0 ? " within the tolerance" : "", logs[A].count - parting->pairs,
                logs[B].count - parting->pairs);
    if (parting->verdict == PAIRS_AGREE)
        fprintf(file, LABEL "to know whether the clips agree too, compare the files of --dump\n", "Next");
}

void print_parting(FILE *file, const Parting *parting) {
    for (int run = A; run < RUNS; run++)
        print_log_heading(file, LETTERS[run], &parting->logs[run]);
    print_other_job(file, parting->logs);
    print_stages(file, parting);
    print_sequences(file, parting);
    for (int run = A; run < RUNS; run++)
        print_troubles(file, &parting->logs[run], LETTERS[run]);
    (parting->op[A] != NO_OP ? print_first_pair : print_agreement)(file, parting);
}
