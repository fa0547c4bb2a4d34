// A port with its own memory is judged by what comes back from it, so its `upload` and `download` are tried first.
#pragma once

#include "tests/conformance/trial.h"

// `host` has IMAGE_BYTES, and must outlive the device, which may wrongly go on using them.
void check_transfers(Rig rig, char *host, Error *error);
