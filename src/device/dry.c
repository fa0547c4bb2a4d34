// The device that does nothing. The stream does the counting, so a dry run's counts are a real run's.
#include <stdlib.h>

#include "device/device.h"

typedef struct {
    Device device;
    Device *real; // the one that it stands in for, or NULL
} Dry;

static int64_t available_bytes(Device *device) {
    return INT64_MAX / 2;
}

static void *reserve(Device *device, int64_t bytes, Error *error) {
    return (void *)4096; // never read or written
}

static void transfer(Device *device, void *to, const void *from, int64_t bytes, Error *error) {
}

static void launch(Device *device, const Op *op, Error *error) {
    Device *real = ((Dry *)device)->real;
    if (real && real->check)
        real->check(real, op, error);
}

static void wait_for_nothing(Device *device, Error *error) {
}

static void close_device(Device *device) {
    free(device);
}

Device *dry_open(Error *error) {
    Device *device = allocate(error, sizeof(Dry));
    if (device)
        *device = (Device){.name = "dry",
                           .shares_host_memory = true,
                           .available_bytes = available_bytes,
                           .reserve = reserve,
                           .upload = transfer,
                           .download = transfer,
                           .launch = launch,
                           .wait = wait_for_nothing,
                           .close = close_device};
    return device;
}

Device *dry_open_for(Device *real, Error *error) {
    Device *device = dry_open(error);
    if (device) {
        ((Dry *)device)->real = real;
        device->shares_host_memory = real->shares_host_memory;
        device->narrowest = real->narrowest;
    }
    return device;
}
