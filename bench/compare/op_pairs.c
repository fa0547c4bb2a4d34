// Chapters fuse ops and remove them, and a wrong pair would be a false alarm. So ops are paired only where there is no
// doubt: where both runs have the same number of them with one place, name and shape. Those are paired in order.
#include "bench/compare/op_pairs.h"

#include <stdlib.h>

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

int64_t ops_alike(const OpLog *a, const OpLog *b) {
    int64_t count = 0;
    while (count < smaller(a->count, b->count) && by_kind(&a->ops[count], &b->ops[count]) == 0)
        count++;
    return count;
}

int64_t *pair_ops(const OpLog *a, const OpLog *b, Error *error) {
    int64_t *partners = allocate(error, a->count * (int64_t)sizeof *partners), alike = ops_alike(a, b);
    for (int64_t i = 0; partners && i < a->count; i++)
        partners[i] = i < alike ? i : NO_OP;
    if (partners && alike < smaller(a->count, b->count)) // unless one run is the other, or its beginning
        pair_by_kind(a, b, partners, error);
    return partners;
}
