#include "tests/conformance/transfers.h"

#include "devices/port/port.h"

#define FAULT "the port %s cannot be tested, since "

// A transfer that does not wait is a race, which takes a few rounds to lose. It reaches its last byte last.
enum { ROUNDS = 8, BYTES = 4 << 20 };

static bool is_filled_with(const char *bytes, char value) {
    return bytes[BYTES - 1] == value && memcmp(bytes, bytes + 1, BYTES - 1) == 0;
}

static void check_timing(Rig rig, char *sent, char *got, char value, Error *error) {
    Device *device = rig.device;
    memset(sent, value, BYTES);
    device->upload(device, rig.memory, sent, BYTES, error);
    sent[BYTES - 1] = (char)BLANK;
    device->download(device, got, rig.memory, BYTES, error);
    if (is_filled_with(got, value))
        return;
    device->wait(device, error);
    fail(error, FAULT "%s", port_name(device),
         is_filled_with(got, value) ? "`download` returned before its bytes had come. Make it wait for them"
                                    : "bytes that were uploaded did not come back. `upload` must be done with the "
                                      "host's bytes when it returns, and `download` must wait for the queue");
}

// The reference's operands may start and end at any byte.
static void check_odd_bytes(Rig rig, char *got, Error *error) {
    Device *device = rig.device;
    memset(got, '.', 12);
    device->upload(device, rig.memory, "0123456789ab", 12, error);
    device->upload(device, (void *)((uintptr_t)rig.memory + 5), "odd", 3, error);
    device->download(device, got + 1, (void *)((uintptr_t)rig.memory + 1), 9, error);
    if (memcmp(got, ".1234odd89..", 12) != 0)
        fail(error,
             FAULT "3 bytes that were uploaded to offset 5, or 9 that were downloaded from offset 1, went astray. "
                   "A transfer may have any offset and length",
             port_name(device));
}

void check_transfers(Rig rig, char *host, Error *error) {
    for (int round = 1; round <= ROUNDS && !failed(error); round++)
        check_timing(rig, host, host + BYTES, (char)round, error);
    if (!failed(error))
        check_odd_bytes(rig, host, error);
}
