// From --device, --kernels and --threads to the devices that they ask for.
#pragma once

#include "device/device.h"
#include "ltx2.h"

typedef struct {
    Device *device, *host; // the same, if the device is the CPU
} Devices;

// Close them even if this fails, when either may be NULL.
Devices open_devices(const Ltx2Job *job, Error *error);
void close_devices(Devices devices);

// The file that the job's port is in, or NULL.
const char *port_path(const Ltx2Job *job);
