// The device that does nothing. The stream does the counting, so a dry run's counts are a real run's.
#include <stdlib.h>

#include "runtime/device.h"

typedef struct {
    Device device;
    Device *real; // that it stands in for, or NULL
} Dry;

static int64_t available_bytes(Device *device) {
    return INT64_MAX / 2;
}

static void *reserve(Device *device, int64_t bytes, Error *error) {
    return (void *)4096; // never read or written
}

static void transfer(Device *device, void *to, const void *from, int64_t bytes, Error *error) {
}

static void check_on_real(Device *device, const Op *op, Error *error) {
    Device *real = ((Dry *)device)->real;
    if (real && real->check)
        real->check(real, op, error);
}

static void wait_for_nothing(Device *device, Error *error) {
}

static void close_device(Device *device) {
    free(device);
}

Device *dry_open_for(Device *real, Error *error) {
    Dry *dry = allocate(error, sizeof *dry);
    if (!dry)
        return NULL;
    dry->real = real;
    dry->device = (Device){.name = "dry",
                           .shares_host_memory = !real || real->shares_host_memory,
                           .narrowest = real ? real->narrowest : NOT_A_GPU,
                           .largest_block = real ? real->largest_block : 0,
                           .available_bytes = available_bytes,
                           .reserve = reserve,
                           .upload = transfer,
                           .download = transfer,
                           .launch = check_on_real,
                           .wait = wait_for_nothing,
                           .close = close_device};
    return &dry->device;
}

Device *dry_open(Error *error) {
    return dry_open_for(NULL, error);
}
