// What the programs in bench/ begin and end with.
#pragma once

#include <stdio.h>

#include "runtime/stream.h"

// A stream outside any job.
static inline Stream bench_stream(Device *device, Dtype precision, int64_t bytes, Error *error) {
    static Counters counters;
    return stream_open(device, precision, bytes, &counters, error);
}

// Prints any error, and returns the program's exit status.
static inline int exit_status(const char *program, const Error *error) {
    if (failed(error))
        fprintf(stderr, "%s: %s\n", program, error->message);
    return error->status == STATUS_REFUSED ? 2 : failed(error);
}

// The whole of a program that runs one experiment on one thread of the CPU.
static inline int run_on_cpu(const char *program, Dtype precision, void (*experiment)(Stream *stream)) {
    Error error = {0};
    Device *cpu = cpu_open(1, NULL, &error);
    if (cpu) {
        Stream stream = bench_stream(cpu, precision, 16 << 20, &error);
        if (healthy(&stream))
            experiment(&stream);
        stream_close(&stream);
        cpu->close(cpu);
    }
    return exit_status(program, &error);
}
