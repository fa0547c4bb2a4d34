// NVML comes with the driver, not with the toolkit, so it is loaded when it is wanted and its few calls are declared
// here. Each returns 0 on success.
#include "bench/instruments/energy.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef struct Card Card;

struct Meter {
    void *library;
    int (*init)(void);
    int (*shutdown)(void);
    int (*driver_version)(char *version, unsigned size);
    int (*card_at)(const char *bus_address, Card **card);
    int (*name)(Card *card, char *name, unsigned size);
    int (*power_cap)(Card *card, unsigned *milliwatts);
    int (*energy)(Card *card, unsigned long long *millijoules); // since the driver was loaded

    Card *card;
    bool initialised, counting;
    unsigned long long millijoules_at_start;
};

// ---- Finding the card

#define BIND(library, pointer, name) ((*(void **)&(pointer) = dlsym(library, name)) != NULL)

static bool load_nvml(Meter *meter) {
    void *library = meter->library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    return library && BIND(library, meter->init, "nvmlInit_v2") && BIND(library, meter->shutdown, "nvmlShutdown") &&
           BIND(library, meter->driver_version, "nvmlSystemGetDriverVersion") &&
           BIND(library, meter->card_at, "nvmlDeviceGetHandleByPciBusId_v2") &&
           BIND(library, meter->name, "nvmlDeviceGetName") &&
           BIND(library, meter->power_cap, "nvmlDeviceGetEnforcedPowerLimit") &&
           BIND(library, meter->energy, "nvmlDeviceGetTotalEnergyConsumption");
}

// We compute on CUDA's card 0. NVML numbers the cards its own way and ignores CUDA_VISIBLE_DEVICES, so its card 0 may
// be someone else's. The two agree on where a card is plugged in.
static bool find_bus_address(char *address, int size) {
    int (*get_card)(int *card, int ordinal), (*get_address)(char *address, int size, int card), card;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD); // the device has loaded and started it
    if (!driver)
        return false;
    bool found = BIND(driver, get_card, "cuDeviceGet") && BIND(driver, get_address, "cuDeviceGetPCIBusId") &&
                 get_card(&card, 0) == 0 && get_address(address, size, card) == 0;
    dlclose(driver);
    return found;
}

Meter *meter_open(const Device *device) {
    Meter *meter = strcmp(device->name, "cuda") == 0 ? calloc(1, sizeof *meter) : NULL;
    if (!meter)
        return NULL;
    char address[32];
    meter->initialised = load_nvml(meter) && meter->init() == 0;
    if (meter->initialised && find_bus_address(address, sizeof address) && meter->card_at(address, &meter->card) == 0)
        return meter;
    meter_close(meter);
    return NULL;
}

void meter_close(Meter *meter) {
    if (meter && meter->initialised)
        meter->shutdown();
    if (meter && meter->library)
        dlclose(meter->library);
    free(meter);
}

Board meter_board(const Meter *meter) {
    Board board = {0};
    unsigned milliwatts;
    if (!meter)
        return board;
    meter->name(meter->card, board.name, sizeof board.name);
    meter->driver_version(board.driver, sizeof board.driver);
    if (meter->power_cap(meter->card, &milliwatts) == 0)
        board.power_cap_watts = milliwatts / 1e3;
    return board;
}

// ---- Measuring

// The board keeps the count itself. Summing its power readings would blur the two ends of a run, since most cards give
// the mean of the last second.
void meter_start(Meter *meter) {
    if (meter)
        meter->counting = meter->energy(meter->card, &meter->millijoules_at_start) == 0;
}

double meter_stop(Meter *meter) {
    unsigned long long millijoules;
    if (!meter || !meter->counting || meter->energy(meter->card, &millijoules) != 0 ||
        millijoules < meter->millijoules_at_start)
        return 0;
    return (double)(millijoules - meter->millijoules_at_start) / 1e3 / 3600;
}
