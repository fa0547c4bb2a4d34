// A parting as JSON, for --report. cJSON writes a NaN or an infinity as null.
#include "compare/parting.h"

static const char *const KEYS[RUNS] = {"a", "b"};

const char *parting_verdict_name(PartingVerdict verdict) {
    static const char *const NAMES[] = {
        [IDENTICAL] = "identical", [CLOSE] = "close",           [PAIRS_AGREE] = "pairs-agree", [DIFFER] = "differ",
        [HAS_NAN] = "nan",         [UNFINISHED] = "unfinished", [UNRELATED] = "unrelated"};
    return NAMES[verdict];
}

static void add_count(cJSON *json, const char *name, int64_t count) {
    cJSON_AddNumberToObject(json, name, (double)count);
}

// Adds the member as an object and returns it, or else as null.
static cJSON *add_object_if(bool exists, cJSON *json, const char *name) {
    if (exists)
        return cJSON_AddObjectToObject(json, name);
    cJSON_AddNullToObject(json, name);
    return NULL;
}

static void add_op(cJSON *json, const char *name, const OpLog *log, int64_t number) {
    cJSON *op = add_object_if(number != NO_OP, json, name);
    if (!op)
        return;
    add_count(op, "number", number);
    cJSON_AddStringToObject(op, "place", log->ops[number].place);
    cJSON_AddStringToObject(op, "op", log->ops[number].op);
}

static void add_run(cJSON *json, const Parting *parting, int run) {
    const OpLog *log = &parting->logs[run];
    cJSON_AddStringToObject(json, "name", log->name);
    cJSON_AddItemReferenceToObject(json, "job", log->job);
    add_count(json, "ops", log->count);
    cJSON_AddBoolToObject(json, "finished", log->end == RUN_FINISHED);
    add_op(json, "first_nan", log, log->first_nan);
    add_op(json, "first_unlike", log, sequences_differ(parting) ? parting->alike : NO_OP);
    add_op(json, "last_unpaired", log, parting->last_unpaired[run]);
}

static void add_element(cJSON *json, const char *name, const Difference *difference, Element element) {
    json = add_object_if(difference->count > 0, json, name);
    if (!json)
        return;
    add_count(json, "row", element.row);
    add_count(json, "column", element.column);
    for (int run = A; run < RUNS; run++)
        cJSON_AddNumberToObject(json, KEYS[run], element.of[run]);
}

static void add_first_pair(cJSON *json, const Parting *parting) {
    const Difference *difference = &parting->difference;
    const LoggedOp *op = &parting->logs[A].ops[parting->op[A]];
    const LoggedTensor *tensor = &op->wrote[difference->tensor];
    add_count(json, "op_a", parting->op[A]);
    add_count(json, "op_b", parting->op[B]);
    cJSON_AddStringToObject(json, "place", op->place);
    cJSON_AddStringToObject(json, "op", op->op);
    cJSON_AddItemToObject(json, "weight", op->weight ? cJSON_CreateString(op->weight) : cJSON_CreateNull());
    cJSON_AddStringToObject(json, "tensor", tensor->name);
    add_count(json, "rows", tensor->rows);
    add_count(json, "columns", tensor->columns);
    cJSON_AddNumberToObject(json, "relative_error", difference->error);
    cJSON_AddBoolToObject(json, "estimated", !difference->exact);
    cJSON_AddItemToObject(json, "elements",
                          difference->exact ? cJSON_CreateNumber((double)difference->count) : cJSON_CreateNull());
    add_element(json, "first", difference, difference->first);
    add_element(json, "worst", difference, difference->worst);
}

cJSON *parting_as_json(const Parting *parting, Error *error) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "verdict", parting_verdict_name(parting->verdict));
    cJSON_AddNumberToObject(json, "tolerance", parting->tolerance);
    add_count(json, "pairs", parting->pairs);
    cJSON_AddNumberToObject(json, "error_before", parting->error_before);
    cJSON *first = add_object_if(parting->op[A] != NO_OP, json, "parting");
    if (first)
        add_first_pair(first, parting);
    for (int run = A; run < RUNS; run++)
        add_run(cJSON_AddObjectToObject(json, KEYS[run]), parting, run);
    cJSON *stages = cJSON_AddObjectToObject(json, "stages");
    for (const StageTally *tally = parting->stages; tally < parting->stages + parting->stage_count; tally++) {
        cJSON *stage = cJSON_AddObjectToObject(stages, tally->name);
        add_count(stage, "ops_a", tally->ops[A]);
        add_count(stage, "ops_b", tally->ops[B]);
        add_count(stage, "pairs", tally->pairs);
        add_count(stage, "parted", tally->parted);
        cJSON_AddNumberToObject(stage, "worst_error", tally->worst_error);
    }
    if (!stages)
        fail(error, "out of memory");
    return json;
}
