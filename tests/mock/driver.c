// A machine with two cards, which CUDA and NVML number in opposite orders.
#include "driver.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

enum { SUCCESS, UNINITIALIZED, NOT_SUPPORTED = 3, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9 };

struct MockCard {
    const char *address, *name;
    unsigned cap;
};

static MockCard cards[] = {{"0000:17:00.0", "Another's card", 70000}, {"0000:65:00.0", "Mock <card>", 450000}};
MockDriver mock_driver = {.watts = 360};

int nvmlInit_v2(void) {
    mock_driver.sessions += !mock_driver.fails_to_start;
    return mock_driver.fails_to_start ? DRIVER_NOT_LOADED : SUCCESS;
}

int nvmlShutdown(void) {
    mock_driver.sessions--;
    return SUCCESS;
}

int nvmlSystemGetDriverVersion(char *version, unsigned length) {
    snprintf(version, length, "1.2.3");
    return SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, MockCard **card) {
    *card = &cards[strcmp(address, cards[0].address) != 0];
    return mock_driver.sessions == 0 ? UNINITIALIZED : strcmp(address, (*card)->address) != 0 ? NOT_FOUND : SUCCESS;
}

int nvmlDeviceGetName(MockCard *card, char *name, unsigned length) {
    snprintf(name, length, "%s", card->name);
    return SUCCESS;
}

int nvmlDeviceGetEnforcedPowerLimit(MockCard *card, unsigned *milliwatts) {
    *milliwatts = card->cap;
    return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(MockCard *card, unsigned long long *millijoules) {
    if (++mock_driver.readings == mock_driver.failing_reading)
        return NOT_SUPPORTED;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double joules = mock_driver.watts * ((double)now.tv_sec + (double)now.tv_nsec / 1e9) + mock_driver.extra_joules;
    *millijoules = (unsigned long long)(joules * 1e3);
    return SUCCESS;
}

int cuDeviceGet(int *card, int ordinal) {
    *card = 1 - ordinal;
    return SUCCESS;
}

int cuDeviceGetPCIBusId(char *address, int length, int card) {
    snprintf(address, (size_t)length, "%s", cards[card].address);
    return SUCCESS;
}
