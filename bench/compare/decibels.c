#include "bench/compare/decibels.h"

#include <math.h>

#include "runtime/json.h"
#include "runtime/text.h"

double decibels(double signal, double noise) {
    return noise == 0 ? INFINITY : 10 * log10(signal / noise);
}

double psnr_of(double mean_square_error) {
    return decibels(1, mean_square_error);
}

cJSON *decibels_as_json(double decibels) {
    if (isnan(decibels))
        return cJSON_CreateNull();
    return cJSON_CreateNumber(isinf(decibels) ? copysign(ENDLESS_DECIBELS, decibels) : round(decibels * 1e4) / 1e4);
}

void add_decibels(cJSON *json, const char *name, double decibels) {
    json_add(json, name, decibels_as_json(decibels));
}

DecibelText decibel_text(const cJSON *field) {
    DecibelText result = {""};
    double value = cJSON_GetNumberValue(field);
    if (fabs(value) >= ENDLESS_DECIBELS)
        APPEND(result.text, "%s", value > 0 ? "identical" : "A is silent");
    else if (!isnan(value))
        APPEND(result.text, "%.1f dB", value);
    return result;
}
