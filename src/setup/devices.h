// From --device, --kernels and --threads to the devices that they ask for.
#pragma once

#include "ltx2.h"
#include "runtime/device.h"

typedef struct {
    Device *device, *host;             // the same, if the device is the CPU
    char why_no_gpu[LTX2_REASON_SIZE]; // empty, unless the CPU stands in for a GPU that was looked for
} Devices;

// Close them even if this fails, when either may be NULL.
Devices open_devices(const Ltx2Job *job, Error *error);
void close_devices(Devices devices);

// Says how long so much work, in FLOPs, will take on a CPU that stands in for a GPU, unless that is under a minute.
void warn_of_long_wait(const Ltx2Job *job, const char *why_no_gpu, double work, bool may_be_more);

// The file that the job's port is in, or NULL.
const char *port_path(const Ltx2Job *job);
