// A stand-in for the calls that energy.c makes of NVIDIA's driver, with the types of nvml.h and cuda.h.
#pragma once

#include <stdbool.h>

// The tests find this by its name, `mock_driver`.
typedef struct {
    bool fails_to_start;
    double watts;        // a steady draw
    double extra_joules; // are added to the counter
    int failing_reading; // counted from 1; 0 for none
    int readings;
    int sessions; // begun and not ended
} MockDriver;

typedef struct MockCard MockCard;

int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlSystemGetDriverVersion(char *version, unsigned length);
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, MockCard **card);
int nvmlDeviceGetName(MockCard *card, char *name, unsigned length);
int nvmlDeviceGetEnforcedPowerLimit(MockCard *card, unsigned *milliwatts);
int nvmlDeviceGetTotalEnergyConsumption(MockCard *card, unsigned long long *millijoules);

int cuDeviceGet(int *card, int ordinal);
int cuDeviceGetPCIBusId(char *address, int length, int card);
