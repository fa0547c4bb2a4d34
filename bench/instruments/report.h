// A finished run's figures, as the public struct and as JSON.
#pragma once

#include "pipelines/run.h"
#include "runtime/json.h"
#include "runtime/text.h"

Ltx2Report report_of(Run *run, double watt_hours);

// Adds a counter to the report, and returns its value. The name is a constant.
int64_t report_count(Ltx2Report *report, const char *name, int64_t value);
// The same for one that is a field of Ltx2Counters too, and for such a one that is all the run's counts of its name.
#define REPORT_COUNTER(report, field, value) ((report)->counters.field = report_count(report, #field, value))
#define REPORT_TOTAL(report, run, field) REPORT_COUNTER(report, field, total_count(run, #field).value)

void add_count(cJSON *object, const char *name, int64_t count);
cJSON *report_as_json(const Ltx2Report *report, Error *error);
void add_port_use(cJSON *object, const Ltx2PortUse *use);         // nothing, unless the device is a port
void add_measured(cJSON *object, const char *name, double value); // null if it is 0
OutputFile write_report(const Ltx2Report *report, const char *path, Error *error); // for output_end
OutputFile write_json(cJSON *json, const char *path, Error *error); // the same for any JSON, which it deletes
