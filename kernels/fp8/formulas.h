// The value of an 8-bit float.
#pragma once

#include "kernels/shared/elementary.h"

// A normal code is an f32 with shorter fields, so it moves into place and gets f32's bias. A subnormal one counts
// 2^-9s.
FORMULA float e4m3_value(uint32_t code) {
    uint32_t size = code & 0x7f;
    float value = size < 8 ? (float)(int32_t)size * 0x1p-9f : float_of((size << 20) + ((127 - 7) << 23));
    return size == 0x7f ? NAN : float_of(bits_of(value) | (code & 0x80) << 24);
}
