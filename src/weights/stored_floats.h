// The floating-point types that other people's files hold. F16 is among them, though no op takes it.
#pragma once

#include <math.h>
#include <string.h>

#include "runtime/dtype.h"
#include "weights/safetensors.h"

static inline bool has_type(const StoredTensor *tensor, const char *type) {
    return strcmp(tensor->type, type) == 0;
}

static inline bool holds_floats(const StoredTensor *tensor) {
    return has_type(tensor, "F32") || has_type(tensor, "F16") || has_type(tensor, "BF16");
}

// Moved into an f32's fields, an f16 is right but for the exponent's bias. Its infinities come out as NaN.
static inline float f16_at(const void *data, int64_t index) {
    uint16_t half;
    memcpy(&half, (const char *)data + 2 * index, sizeof half);
    uint32_t bits = (uint32_t)(half & 0x8000) << 16 | (uint32_t)(half & 0x7fff) << 13;
    return (half & 0x7c00) == 0x7c00 ? NAN : load_element(&bits, F32, 0) * 0x1p112f;
}
