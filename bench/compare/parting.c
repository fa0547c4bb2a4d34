#include "bench/compare/parting.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "bench/compare/op_pairs.h"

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
static Difference compare_ops(const Parting *parting, const LoggedOp *a, const LoggedOp *b, Error *error) {
    Difference worst = {0};
    for (int i = 0; i < a->count; i++) {
        if (a->wrote[i].packed && parting->tolerance > 0)
            continue;
        Difference difference = compare_tensors(parting->logs, &a->wrote[i], &b->wrote[i], error);
        difference.tensor = i;
        if (difference.differs && (!worst.differs || is_worse(difference.error, worst.error)))
            worst = difference;
    }
    return worst;
}

// ---- All of them

static StageTally *tally_for(Parting *parting, const LoggedOp *op) {
    StageTally fresh = {0}, *tally = parting->stages, *end = tally + parting->stage_count;
    snprintf(fresh.name, sizeof fresh.name, "%.*s", stage_length(op), op->place);
    while (tally < end && strcmp(tally->name, fresh.name) != 0)
        tally++;
    if (tally == parting->stages + MAX_TALLIES) // no run has so many stages
        return tally - 1;
    if (tally == end)
        parting->stages[parting->stage_count++] = fresh;
    return tally;
}

// Returns whether any pair differs at all.
static bool compare_pairs(Parting *parting, const int64_t *partners, Error *error) {
    const OpLog *logs = parting->logs;
    bool differs = false;
    for (int64_t a = 0; a < logs[A].count && !failed(error); a++) {
        int64_t b = partners[a];
        if (b == NO_OP)
            continue;
        Difference difference = compare_ops(parting, &logs[A].ops[a], &logs[B].ops[b], error);
        bool parts = difference.differs && (parting->tolerance == 0 || is_worse(difference.error, parting->tolerance));
        StageTally *tally = tally_for(parting, &logs[A].ops[a]);
        parting->pairs++;
        tally->pairs++;
        tally->parted += parts;
        tally->worst_error = is_worse(difference.error, tally->worst_error) ? difference.error : tally->worst_error;
        differs |= strcmp(logs[A].ops[a].wrote[0].summary.digest, logs[B].ops[b].wrote[0].summary.digest) != 0 ||
                   difference.differs;
        if (parting->op[A] != NO_OP)
            continue;
        if (parts) {
            parting->op[A] = a;
            parting->op[B] = b;
            parting->difference = difference;
        } else {
            parting->error_before = fmax(parting->error_before, difference.error);
        }
    }
    return differs;
}

static void find_unpaired(Parting *parting, const int64_t *partners, Error *error) {
    bool *taken = allocate(error, parting->logs[B].count * (int64_t)sizeof *taken);
    for (int64_t a = 0; taken && a < parting->logs[A].count; a++)
        if (partners[a] != NO_OP)
            taken[partners[a]] = true;
    for (int run = A; taken && run < RUNS; run++)
        for (int64_t number = 0; number < parting->op[run]; number++)
            if (run == A ? partners[number] == NO_OP : !taken[number]) {
                parting->unpaired[run]++;
                parting->last_unpaired[run] = number;
            }
    free(taken);
}

static PartingVerdict verdict_on(const Parting *parting, bool differs) {
    const OpLog *a = &parting->logs[A], *b = &parting->logs[B];
    if (a->first_nan != NO_OP || b->first_nan != NO_OP)
        return HAS_NAN;
    if (parting->op[A] != NO_OP)
        return DIFFER;
    if (a->end != RUN_FINISHED || b->end != RUN_FINISHED)
        return UNFINISHED;
    if (parting->pairs == 0)
        return UNRELATED;
    return parting->alike < larger(a->count, b->count) ? PAIRS_AGREE : differs ? CLOSE : IDENTICAL;
}

Parting find_parting(OpLog logs[RUNS], double tolerance, Error *error) {
    Parting parting = {logs, tolerance, .op = {NO_OP, NO_OP}, .last_unpaired = {NO_OP, NO_OP}};
    int64_t *partners = failed(error) ? NULL : pair_ops(&logs[A], &logs[B], error);
    if (!partners)
        return parting;
    parting.alike = ops_alike(&logs[A], &logs[B]);
    for (int run = A; run < RUNS; run++)
        for (int64_t i = 0; i < logs[run].count; i++)
            tally_for(&parting, &logs[run].ops[i])->ops[run]++;
    parting.verdict = verdict_on(&parting, compare_pairs(&parting, partners, error));
    find_unpaired(&parting, partners, error);
    free(partners);

    // A difference before the cut is real. Agreement up to it says nothing of the rest.
    for (int run = A; run < RUNS && parting.verdict == UNFINISHED; run++)
        if (logs[run].end == CUT_SHORT)
            refuse(error,
                   "%s is cut short after %" PRId64 " ops, and the runs do not part up to there. Copy it or make it "
                   "again",
                   logs[run].path, logs[run].count);
    return parting;
}
