// Traces as a file for Perfetto, in Chrome's trace event format.
#pragma once

#include "bench/instruments/trace.h"
#include "ltx2.h"
#include "media/output_file.h"

enum { TIMELINE_CALLS = 1000000 }; // in one file, which is then about 150 MB

// Writes the job's --trace file for output_end, with a process for each trace, and warns if one was cut short.
OutputFile write_timeline(const Ltx2Job *job, Trace *const *traces, int count, Error *error);
