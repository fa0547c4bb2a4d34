#include "bench/compare/divergence.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// ---- Pairing. Chapters fuse ops and remove them, and a wrong pair would be a false alarm. So ops are paired only
// where there is no doubt: where both runs have the same number of them with one place, name and shape. Those go in
// order.

static int order_of(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int by_place(const LoggedOp *a, const LoggedOp *b) {
    return strcmp(a->place, b->place);
}

static int by_kind(const LoggedOp *a, const LoggedOp *b) {
    int order = by_place(a, b);
    order = order ? order : strcmp(a->op, b->op);
    order = order ? order : order_of(a->count, b->count);
    for (int i = 0; i < a->count && !order; i++) {
        order = order_of(a->wrote[i].rows, b->wrote[i].rows);
        order = order ? order : order_of(a->wrote[i].columns, b->wrote[i].columns);
    }
    return order;
}

static int by_kind_and_number(const void *first, const void *second, void *ops) {
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    int order = by_kind((LoggedOp *)ops + a, (LoggedOp *)ops + b);
    return order ? order : order_of(a, b);
}

static int64_t *sorted_numbers(const OpLog *log, Error *error) {
    int64_t *numbers = allocate(error, log->count * (int64_t)sizeof *numbers);
    for (int64_t i = 0; numbers && i < log->count; i++)
        numbers[i] = i;
    if (numbers)
        qsort_r(numbers, (size_t)log->count, sizeof *numbers, by_kind_and_number, log->ops);
    return numbers;
}

// Some of a run's ops, sorted by kind.
typedef struct {
    const LoggedOp *ops;
    const int64_t *first, *end;
} Group;

// Takes the ops that are like `sample` out of a group, and drops those before them.
static Group take_like(Group *group, const LoggedOp *sample, int (*order)(const LoggedOp *a, const LoggedOp *b)) {
    while (group->first < group->end && order(&group->ops[*group->first], sample) < 0)
        group->first++;
    Group taken = {group->ops, group->first, group->first};
    while (group->first < group->end && order(&group->ops[*group->first], sample) == 0)
        taken.end = ++group->first;
    return taken;
}

// Where the runs differ, two of these can have one shape by chance. A fault in one shows in the op that reads it.
static bool only_moves_data(const LoggedOp *op) {
    return strcmp(op->op, "fill") == 0 || strcmp(op->op, "copy") == 0;
}

static void pair_in_place(Group a, Group b, int64_t *partners) {
    const Group all = a;
    bool alike = a.end - a.first == b.end - b.first;
    while (a.first < a.end) {
        const LoggedOp *kind = &a.ops[*a.first];
        Group of_a = take_like(&a, kind, by_kind), of_b = take_like(&b, kind, by_kind);
        bool is_sure = of_a.end - of_a.first == of_b.end - of_b.first;
        alike &= is_sure;
        while (of_a.first < of_a.end)
            partners[*of_a.first++] = is_sure ? *of_b.first++ : NO_OP;
    }
    for (const int64_t *number = all.first; number < all.end && !alike; number++)
        partners[*number] = only_moves_data(&all.ops[*number]) ? NO_OP : partners[*number];
}

static void pair_by_kind(const OpLog *a, const OpLog *b, int64_t *partners, Error *error) {
    int64_t *of_a = sorted_numbers(a, error), *of_b = sorted_numbers(b, error);
    if (of_a && of_b) {
        Group rest_of_a = {a->ops, of_a, of_a + a->count}, rest_of_b = {b->ops, of_b, of_b + b->count};
        while (rest_of_a.first < rest_of_a.end) {
            const LoggedOp *sample = &a->ops[*rest_of_a.first];
            pair_in_place(take_like(&rest_of_a, sample, by_place), take_like(&rest_of_b, sample, by_place), partners);
        }
    }
    free(of_a);
    free(of_b);
}

// How many ops the two runs begin with alike: in place, name and shapes.
static int64_t ops_alike(const OpLog *a, const OpLog *b) {
    int64_t count = 0;
    while (count < smaller(a->count, b->count) && by_kind(&a->ops[count], &b->ops[count]) == 0)
        count++;
    return count;
}

// For each of A's ops, the number of its partner in B, or NO_OP. For free(); NULL with the error set.
static int64_t *pair_ops(const OpLog *a, const OpLog *b, Error *error) {
    int64_t *partners = allocate(error, a->count * (int64_t)sizeof *partners), alike = ops_alike(a, b);
    for (int64_t i = 0; partners && i < a->count; i++)
        partners[i] = i < alike ? i : NO_OP;
    if (partners && alike < smaller(a->count, b->count)) // unless one run is the other, or its beginning
        pair_by_kind(a, b, partners, error);
    return partners;
}

// ---- One pair

static double distance_of_sketches(const Summary *a, const Summary *b) {
    double squares = 0;
    for (int i = 0; i < SKETCH_SIZE; i++)
        squares += (a->sketch[i] - b->sketch[i]) * (a->sketch[i] - b->sketch[i]);
    return sqrt(squares);
}

// Returns the distance, and fills in the elements. One that is not finite differs, and is the worst.
static double compare_values(OpLog logs[RUNS], const LoggedTensor *a, const LoggedTensor *b, Difference *difference,
                             Error *error) {
    double squares = 0, worst = -1;
    for (int64_t first = 0; first < a->rows * a->columns && !failed(error); first += LINE_ELEMENTS) {
        int64_t count = smaller(read_values(&logs[A], a, first, error), read_values(&logs[B], b, first, error));
        for (int64_t i = 0; i < count; i++) {
            float x = logs[A].values[i], y = logs[B].values[i];
            double gap = isfinite(x) && isfinite(y) ? fabs((double)x - y) : INFINITY;
            if (gap == 0 && !signbit(x) == !signbit(y))
                continue;
            Element element = {(first + i) / a->columns, (first + i) % a->columns, {x, y}};
            difference->first = difference->count++ == 0 ? element : difference->first;
            difference->worst = gap > worst ? element : difference->worst;
            worst = fmax(worst, gap);
            squares += gap * gap;
        }
    }
    return sqrt(squares);
}

static Difference compare_tensors(OpLog logs[RUNS], const LoggedTensor *a, const LoggedTensor *b, Error *error) {
    bool finite = a->summary.not_finite == 0 && b->summary.not_finite == 0;
    Difference difference = {.differs = !finite || strcmp(a->summary.digest, b->summary.digest) != 0};
    if (!difference.differs)
        return difference;
    difference.exact = a->values_at && b->values_at;
    double distance = difference.exact ? compare_values(logs, a, b, &difference, error)
                                       : distance_of_sketches(&a->summary, &b->summary);
    double size = fmax(a->summary.rms, b->summary.rms) * sqrt((double)(a->rows * a->columns));
    difference.error = !finite || !isfinite(distance) ? NAN : size > 0 ? distance / size : 0;
    return difference;
}

static bool is_worse(double error, double than) {
    return !isnan(than) && !(error <= than);
}

// That of the tensor which is furthest off. Packed bytes have no error that a tolerance could judge.
static Difference compare_ops(const Divergence *divergence, const LoggedOp *a, const LoggedOp *b, Error *error) {
    Difference worst = {0};
    for (int i = 0; i < a->count; i++) {
        if (a->wrote[i].packed && divergence->tolerance > 0)
            continue;
        Difference difference = compare_tensors(divergence->logs, &a->wrote[i], &b->wrote[i], error);
        difference.tensor = i;
        if (difference.differs && (!worst.differs || is_worse(difference.error, worst.error)))
            worst = difference;
    }
    return worst;
}

// ---- All of them

static StageTally *tally_for(Divergence *divergence, const LoggedOp *op) {
    StageTally fresh = {0}, *tally = divergence->stages, *end = tally + divergence->stage_count;
    snprintf(fresh.name, sizeof fresh.name, "%.*s", stage_length(op), op->place);
    while (tally < end && strcmp(tally->name, fresh.name) != 0)
        tally++;
    if (tally == divergence->stages + MAX_TALLIES) // no run has so many stages
        return tally - 1;
    if (tally == end)
        divergence->stages[divergence->stage_count++] = fresh;
    return tally;
}

// Returns whether any pair differs at all.
static bool compare_pairs(Divergence *divergence, const int64_t *partners, Error *error) {
    const OpLog *logs = divergence->logs;
    bool differs = false;
    for (int64_t a = 0; a < logs[A].count && !failed(error); a++) {
        int64_t b = partners[a];
        if (b == NO_OP)
            continue;
        Difference difference = compare_ops(divergence, &logs[A].ops[a], &logs[B].ops[b], error);
        bool parts =
            difference.differs && (divergence->tolerance == 0 || is_worse(difference.error, divergence->tolerance));
        StageTally *tally = tally_for(divergence, &logs[A].ops[a]);
        divergence->pairs++;
        tally->pairs++;
        tally->parted += parts;
        tally->worst_error = is_worse(difference.error, tally->worst_error) ? difference.error : tally->worst_error;
        differs |= strcmp(logs[A].ops[a].wrote[0].summary.digest, logs[B].ops[b].wrote[0].summary.digest) != 0 ||
                   difference.differs;
        if (divergence->op[A] != NO_OP)
            continue;
        if (parts) {
            divergence->op[A] = a;
            divergence->op[B] = b;
            divergence->difference = difference;
        } else {
            divergence->error_before = fmax(divergence->error_before, difference.error);
        }
    }
    return differs;
}

static void find_unpaired(Divergence *divergence, const int64_t *partners, Error *error) {
    bool *taken = allocate(error, divergence->logs[B].count * (int64_t)sizeof *taken);
    for (int64_t a = 0; taken && a < divergence->logs[A].count; a++)
        if (partners[a] != NO_OP)
            taken[partners[a]] = true;
    for (int run = A; taken && run < RUNS; run++)
        for (int64_t number = 0; number < divergence->op[run]; number++)
            if (run == A ? partners[number] == NO_OP : !taken[number]) {
                divergence->unpaired[run]++;
                divergence->last_unpaired[run] = number;
            }
    free(taken);
}

static DivergenceVerdict verdict_on(const Divergence *divergence, bool differs) {
    const OpLog *a = &divergence->logs[A], *b = &divergence->logs[B];
    if (a->first_nan != NO_OP || b->first_nan != NO_OP)
        return HAS_NAN;
    if (divergence->op[A] != NO_OP)
        return DIFFER;
    if (a->end != RUN_FINISHED || b->end != RUN_FINISHED)
        return UNFINISHED;
    if (divergence->pairs == 0)
        return UNRELATED;
    return divergence->alike < larger(a->count, b->count) ? PAIRS_AGREE : differs ? CLOSE : IDENTICAL;
}

Divergence find_divergence(OpLog logs[RUNS], double tolerance, Error *error) {
    Divergence divergence = {logs, tolerance, .op = {NO_OP, NO_OP}, .last_unpaired = {NO_OP, NO_OP}};
    int64_t *partners = failed(error) ? NULL : pair_ops(&logs[A], &logs[B], error);
    if (!partners)
        return divergence;
    divergence.alike = ops_alike(&logs[A], &logs[B]);
    for (int run = A; run < RUNS; run++)
        for (int64_t i = 0; i < logs[run].count; i++)
            tally_for(&divergence, &logs[run].ops[i])->ops[run]++;
    divergence.verdict = verdict_on(&divergence, compare_pairs(&divergence, partners, error));
    find_unpaired(&divergence, partners, error);
    free(partners);

    // A difference before the cut is real. Agreement up to it says nothing of the rest.
    for (int run = A; run < RUNS && divergence.verdict == UNFINISHED; run++)
        if (logs[run].end == CUT_SHORT)
            refuse(error,
                   "%s is cut short after %" PRId64 " ops, and the runs do not part up to there. Copy it or make it "
                   "again",
                   logs[run].path, logs[run].count);
    return divergence;
}
