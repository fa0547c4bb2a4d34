// A parting as JSON, for --report. cJSON writes a NaN or an infinity as null.
#include "bench/compare/parting.h"
#include "runtime/json.h"

static const char *const KEYS[RUNS] = {"a", "b"};

const char *parting_verdict_name(PartingVerdict verdict) {
    static const char *const NAMES[] = {
        [IDENTICAL] = "identical", [CLOSE] = "close",           [PAIRS_AGREE] = "pairs-agree", [DIFFER] = "differ",
        [HAS_NAN] = "nan",         [UNFINISHED] = "unfinished", [UNRELATED] = "unrelated"};
    return NAMES[verdict];
}

static void add_count(cJSON *json, const char *name, int64_t count) {
    json_add_number(json, name, (double)count);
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

static void add_run(cJSON *json, const Parting *parting, int run) {
    const OpLog *log = &parting->logs[run];
    json_add_string(json, "name", log->name);
    json_add(json, "job", cJSON_Duplicate(log->job, true));
    add_count(json, "ops", log->count);
    json_add_bool(json, "finished", log->end == RUN_FINISHED);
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
        json_add_number(json, KEYS[run], element.of[run]);
}

static void add_first_pair(cJSON *json, const Parting *parting) {
    const Difference *difference = &parting->difference;
    const LoggedOp *op = &parting->logs[A].ops[parting->op[A]];
    const LoggedTensor *tensor = &op->wrote[difference->tensor];
    add_count(json, "op_a", parting->op[A]);
    add_count(json, "op_b", parting->op[B]);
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

cJSON *parting_as_json(const Parting *parting, Error *error) {
    cJSON *json = cJSON_CreateObject();
    json_add_string(json, "verdict", parting_verdict_name(parting->verdict));
    json_add_number(json, "tolerance", parting->tolerance);
    add_count(json, "pairs", parting->pairs);
    json_add_number(json, "error_before", parting->error_before);
    cJSON *first = add_object_if(parting->op[A] != NO_OP, json, "parting");
    if (first)
        add_first_pair(first, parting);
    for (int run = A; run < RUNS; run++)
        add_run(json_add_object(json, KEYS[run]), parting, run);
    cJSON *stages = json_add_object(json, "stages");
    for (const StageTally *tally = parting->stages; tally < parting->stages + parting->stage_count; tally++) {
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
