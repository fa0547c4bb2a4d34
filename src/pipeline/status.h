// The internal error, as the public header has it.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "ltx2.h"

static inline Ltx2Status public_status(const Error *error, Ltx2Error *out) {
    static const Ltx2Status STATUSES[] = {[STATUS_OK] = LTX2_OK,
                                          [STATUS_FAILED] = LTX2_FAILED,
                                          [STATUS_REFUSED] = LTX2_REFUSED,
                                          [STATUS_CANCELLED] = LTX2_CANCELLED,
                                          [STATUS_MISPLACED] = LTX2_FAILED};
    if (out)
        snprintf(out->message, sizeof out->message, "%s", error->message);
    return STATUSES[error->status];
}
