// --dump-ops: a watcher that writes a line of JSON for each op, as the job runs. See docs/dump-ops.md.
#pragma once

#include "media/output_file.h"
#include "setup/plan.h"

typedef struct OpDump OpDump;

// NULL if the job asks for none, or with the error set. The other two take NULL.
OpDump *op_dump_open(const Plan *plan, Error *error);
OpWatcher *op_dump_watcher(OpDump *dump);

// Returns the file for output_end. If the work has failed, the ops up to there go to FILE.failed at once, and the
// error's message says so.
OutputFile op_dump_close(OpDump *dump, Error *error);
