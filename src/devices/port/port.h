// A port (ltx2_port.h) as a Device. Each op is offered to the port, and what it lacks or declines runs on the host.
#pragma once

#include "ltx2.h"
#include "runtime/device.h"

// Whether a value of --device is a file's path, and not a built-in device's name.
bool names_a_port(const char *device);

// The port is `given` or, if that is NULL, in the file at `path`. `host` must stay open. NULL with the error set.
Device *port_open(const struct Ltx2Port *given, const char *path, Device *host, Error *error);

bool is_port(const Device *device);

static inline bool is_port_with_memory(const Device *device) {
    return is_port(device) && !device->shares_host_memory;
}

// The available bytes of a port that does not say.
#define UNSTATED_BYTES (INT64_MAX / 2)

// ---- These take only a device that port_open returned

const char *port_name(const Device *device);
bool port_has(const Device *device, OpKind kind);

// Launches the op on the port alone, and counts nothing. NULL if it took it; otherwise why not, until the next call.
const char *offer_to_port(Device *device, const Op *op, Error *error);

// Above 0, each call that the port takes runs on the host too, and fails if its relative error is greater.
void set_port_tolerance(Device *device, double tolerance);

// Where the calls have run since this was last asked.
Ltx2PortUse take_port_use(Device *device);

// Adds a reason to a list of LTX2_REASON_SIZE, unless it is there.
void add_reason(char *reasons, const char *reason);
