#include "bench/shared/figures.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "runtime/json.h"
#include "weights/config.h"

#define FORMAT_INTO(buffer, last)                                                                                      \
    va_list arguments;                                                                                                 \
    va_start(arguments, last);                                                                                         \
    int length = vsnprintf(buffer, sizeof(buffer), last, arguments);                                                   \
    va_end(arguments)

// ---- Words

Phrase phrase(const char *format, ...) {
    Phrase result;
    FORMAT_INTO(result.text, format);
    if (length >= (int)sizeof result.text) { // cut between characters, so that it is still UTF-8
        char *end = result.text + sizeof result.text - sizeof "...";
        while ((*end & 0xc0) == 0x80)
            end--;
        memcpy(end, "...", sizeof "...");
    }
    return result;
}

static Phrase three_digits(double value, const char *prefix, const char *unit) {
    return phrase("%.*f %s%s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, prefix, unit);
}

Phrase seconds_phrase(double seconds) {
    if (seconds > 0 && seconds < 1e-5)
        return three_digits(seconds * 1e6, "u", "s");
    return seconds < 0.9995 ? three_digits(seconds * 1e3, "m", "s") : three_digits(seconds, "", "s");
}

Phrase amount_phrase(double amount, const char *unit) {
    static const char *const PREFIXES[] = {"", "k", "M", "G", "T", "P", "E"};
    if (amount < 1000)
        return amount > 0 ? phrase("%.0f %s", amount, unit) : phrase("0");
    int prefix = 0;
    for (; amount >= 999.5 && prefix < 6; prefix++)
        amount /= 1000;
    return three_digits(amount, PREFIXES[prefix], unit);
}

Phrase change_phrase(double fraction) {
    return phrase("%+.*f%%", fabs(fraction) < 0.0995, 100 * fraction);
}

Phrase with_spread(Phrase median, Spread spread, int decimals) {
    double scale = pow(10, decimals), percent = 100 * (spread.most - spread.least) / 2 / spread.median;
    return isfinite(percent) && percent > 0 ? phrase("%s ±%.*f%%", median.text, decimals, ceil(percent * scale) / scale)
                                            : median;
}

// ---- JSON

double number_at(const cJSON *node, const char *path, ...) {
    char key[128];
    FORMAT_INTO(key, path);
    const cJSON *field = length < (int)sizeof key ? json_at(node, key) : NULL;
    return field && cJSON_IsNumber(field) ? field->valuedouble : 0;
}

const char *string_at(const cJSON *node, const char *path, ...) {
    char key[128];
    FORMAT_INTO(key, path);
    const cJSON *field = length < (int)sizeof key ? json_at(node, key) : NULL;
    return field && cJSON_IsString(field) ? field->valuestring : "";
}

// ---- Decibels

double decibels(double signal, double noise) {
    return noise == 0 ? INFINITY : 10 * log10(signal / noise);
}

double psnr_of(double mean_square_error) {
    return decibels(1, mean_square_error);
}

void add_decibels(cJSON *json, const char *name, double decibels) {
    double rounded = isinf(decibels) ? copysign(ENDLESS_DECIBELS, decibels) : round(decibels * 1e4) / 1e4;
    json_add(json, name, isnan(decibels) ? cJSON_CreateNull() : cJSON_CreateNumber(rounded));
}

Phrase decibels_at(const cJSON *node, const char *path) {
    double value = cJSON_GetNumberValue(json_at(node, path));
    if (fabs(value) >= ENDLESS_DECIBELS)
        return phrase("%s", value > 0 ? "identical" : "A is silent");
    return isnan(value) ? (Phrase){""} : phrase("%.1f dB", value);
}
