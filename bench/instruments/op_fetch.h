// Brings what an op wrote to the host, a little at a time: one tensor may be larger than the host's memory.
#pragma once

#include <openssl/evp.h>

#include "bench/instruments/op_format.h"
#include "runtime/device.h"

enum { WINDOW_BYTES = 4 << 20 };

typedef struct {
    Device *device;
    Error *error;
    EVP_MD_CTX *digest;
    Interval in_window; // elements of the tensor's memory, gaps and all
    char window[WINDOW_BYTES];
    _Alignas(float) unsigned char stored[LINE_BYTES];
    float values[LINE_ELEMENTS];
} Fetcher;

// Puts the elements from `first` on in `stored`, and returns how many: LINE_ELEMENTS, or all that are left. A tensor's
// first call must be for element 0.
int64_t fetch_line(Fetcher *fetcher, const Written *written, int64_t first);

Summary summarise(Fetcher *fetcher, const Written *written);
