// The energy that a GPU's board takes, from NVML's energy counter.
#pragma once

#include "runtime/device.h"

typedef struct {
    char name[96], driver[80];
    double power_cap_watts; // 0 if the card does not say
} Board;

typedef struct Meter Meter;

// NULL unless the device is "cuda" and NVML finds its card. The functions below all take NULL.
Meter *meter_open(const Device *device);
void meter_close(Meter *meter);

Board meter_board(const Meter *meter);

// The watt-hours that the board took between the two calls, or 0 if its counter could not be read or was reset.
void meter_start(Meter *meter);
double meter_stop(Meter *meter);
