// The times that the claims speak of. A run on a card and the roofline model fill in the same ones.
#pragma once

#include "pipelines/run.h"

typedef enum {
    WARM_SECONDS, // all but the loading of weights
    LOAD_SECONDS,
    FIRST_STEP_SECONDS,
    TRANSFORMER_SECONDS,
    DECODE_SECONDS, // with the encoding
    DECODE_SHARE,
    FIRST_ATTENTION_SECONDS, // these two need each kernel's time
    SMALL_KERNEL_SHARE,
    WATT_HOURS,
    MEASURES
} Measure;

typedef struct {
    double of[MEASURES]; // 0 where it is not known
} Times;

typedef struct {
    double first_attention, decoder, small_in_decoder;
} KernelTimes;

void charge_kernel(KernelTimes *times, Stage stage, OpKind kind, double seconds);
KernelTimes kernel_times_in(const Trace *trace);

Times times_from(const double seconds[STAGES], int64_t first_steps, KernelTimes kernels, double watt_hours);

const char *measure_name(Measure measure); // as in JSON
