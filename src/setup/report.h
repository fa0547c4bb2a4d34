// A finished run's figures, as the public struct and as JSON.
#pragma once

#include "pipelines/run.h"

Ltx2Report report_of(Run *run, double watt_hours);

cJSON *report_as_json(const Ltx2Report *report, Error *error);
void add_port_use(cJSON *object, const Ltx2PortUse *use);         // nothing, unless the device is a port
void add_measured(cJSON *object, const char *name, double value); // null if it is 0
OutputFile write_report(const Ltx2Report *report, const char *path, Error *error); // for output_end
OutputFile write_json(cJSON *json, const char *path, Error *error); // the same for any JSON, which it deletes
