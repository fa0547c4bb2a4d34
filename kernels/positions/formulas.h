// The arithmetic of rotary positions.
#pragma once

#include "kernels/shared/elementary.h"

// The axis whose position the `j`th of `count` frequencies multiplies.
FORMULA int64_t axis_of_frequency(int64_t j, int64_t count, int64_t axes) {
    return (j + axes - count % axes) % axes;
}

FORMULA float rotated_first(float a, float b, float cos_angle, float sin_angle) {
    return a * cos_angle - b * sin_angle;
}

FORMULA float rotated_second(float a, float b, float cos_angle, float sin_angle) {
    return b * cos_angle + a * sin_angle;
}
