// The wording of a report's figures: their units, their rounding, and what is claimed for them.
#include "bench/ladder/figures.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "bench/compare/decibels.h"
#include "bench/ladder/statistics.h"
#include "weights/config.h"

#define FORMAT_INTO(buffer, last)                                                                                      \
    va_list arguments;                                                                                                 \
    va_start(arguments, last);                                                                                         \
    int length = vsnprintf(buffer, sizeof(buffer), last, arguments);                                                   \
    va_end(arguments)

// ---- Reading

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

Results all_results(const cJSON *report) {
    return (Results){report, 0, cJSON_GetArraySize(json_at(report, "chapters"))};
}

const cJSON *entry_at(Results results, int index) {
    return cJSON_GetArrayItem(json_at(results.report, "chapters"), results.first + index);
}

bool is_timed(Results results) {
    return number_at(results.report, "rounds") > 0;
}

bool has_looks(Results results) {
    for (int i = 0; i < results.count; i++)
        if (json_at(entry_at(results, i), "psnr"))
            return true;
    return false;
}

Measures measures_in(Results results, const char *group) {
    Measures measures = {0};
    const cJSON *fields = json_at(entry_at(results, 0), group), *field = fields ? fields->child : NULL;
    for (int i = 0; field && i < MAX_MEASURES; field = field->next)
        measures.names[i++] = field->string;
    return measures;
}

bool is_time(const cJSON *entry, const char *measure) {
    return cJSON_HasObjectItem(json_at(entry, "seconds"), measure);
}

bool is_in_decibels(const char *measure) {
    return strstr(" psnr worst_psnr seam_psnr audio_snr reference_psnr decoder_psnr ", phrase(" %s ", measure).text);
}

double value_of(const cJSON *entry, const char *measure) {
    if (is_in_decibels(measure))
        return number_at(entry, "%s", measure);
    return number_at(entry, "%s.%s", is_time(entry, measure) ? "seconds" : "counters", measure);
}

// ---- Figures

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

Phrase chapter_label(const cJSON *entry) {
    return phrase("%.0f %s", number_at(entry, "chapter"), string_at(entry, "name"));
}

static Phrase three_digits(double value, const char *prefix, const char *unit) {
    return phrase("%.*f %s%s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, prefix, unit);
}

static Phrase time_phrase(const cJSON *entry, const char *stage) {
    double median = value_of(entry, stage);
    double range = number_at(entry, "timing.%s.most", stage) - number_at(entry, "timing.%s.least", stage);
    Phrase time = median < 0.9995 ? three_digits(median * 1e3, "m", "s") : three_digits(median, "", "s");
    return range > 0 && median > 0 ? phrase("%s ±%.0f%%", time.text, ceil(100 * range / 2 / median)) : time;
}

Phrase value_phrase(const cJSON *entry, const char *measure) {
    static const char *const PREFIXES[] = {"", "k", "M", "G", "T", "P", "E"};
    if (is_time(entry, measure))
        return time_phrase(entry, measure);
    if (is_in_decibels(measure))
        return phrase("%s", decibel_text(json_at(entry, measure)).text);
    double value = value_of(entry, measure);
    const char *unit = strstr(measure, "bytes") ? "B" : strstr(measure, "flops") ? "FLOP" : NULL;
    if (!unit || value < 1000)
        return unit && value > 0 ? phrase("%.0f %s", value, unit) : phrase("%.0f", value);
    int prefix = 0;
    for (; value >= 999.5 && prefix < 6; prefix++)
        value /= 1000;
    return three_digits(value, PREFIXES[prefix], unit);
}

bool is_beyond_noise(const cJSON *entry, const char *stage) {
    const char *verdict = string_at(entry, "timing.%s.verdict", stage);
    return strcmp(verdict, verdict_name(FASTER)) == 0 || strcmp(verdict, verdict_name(SLOWER)) == 0;
}

Phrase change_phrase(Results results, int index, const char *measure) {
    if (results.first + index == 0 || is_in_decibels(measure))
        return (Phrase){""};
    const cJSON *entry = entry_at(results, index);
    double before = value_of(entry_at(results, index - 1), measure), after = value_of(entry, measure);
    if (is_time(entry, measure) && !is_beyond_noise(entry, measure))
        return phrase("%s", string_at(entry, "timing.%s.verdict", measure));
    if (before == after || before == 0)
        return phrase("%s", before == after ? "none" : "new");
    double percent = 100 * (after - before) / before, size = fabs(percent);
    if (after > 0 && percent < -99) // so that nearly all is not rounded up to all
        return phrase("to 1/%.0f", before / after);
    return size < 0.05 ? phrase("under 0.1%%") : phrase("%+.*f%%", size < 9.95, percent);
}

// ---- Captions

static Phrase chapters_phrase(Results results, const char *flag) {
    const char *chapters = string_at(results.report, "%s", flag);
    return *chapters ? phrase(", %s chapter %s", flag, chapters) : (Phrase){""};
}

Phrase job_phrase(Results results) {
    const cJSON *entry = entry_at(results, 0);
    return phrase("%.0fx%.0f, %.0f frames, %s, %s%s%s", number_at(entry, "width"), number_at(entry, "height"),
                  number_at(entry, "num_frames"), string_at(entry, "precision"), string_at(results.report, "model"),
                  chapters_phrase(results, "with").text, chapters_phrase(results, "without").text);
}

static Phrase machine_phrase(const cJSON *hardware) {
    double threads = number_at(hardware, "threads"), cap = number_at(hardware, "power_cap_watts");
    Phrase host = phrase("%s, %.0f thread%s", string_at(hardware, "cpu"), threads, threads == 1 ? "" : "s");
    if (!*string_at(hardware, "gpu"))
        return host;
    return phrase("%s%s, driver %s; %s", string_at(hardware, "gpu"), cap ? phrase(" capped at %.0f W", cap).text : "",
                  string_at(hardware, "driver"), host.text);
}

Basis basis_of(Results results, const Measures *measures) {
    Basis basis = COUNTED;
    for (const char *const *measure = measures->names; *measure && basis != TIMED; measure++)
        basis = is_time(entry_at(results, 0), *measure) ? TIMED : is_in_decibels(*measure) ? COMPARED : basis;
    return basis;
}

Basis overall_basis(Results results) {
    return is_timed(results) ? TIMED : has_looks(results) ? COMPARED : COUNTED;
}

Phrase source_phrase(Results results, Basis basis) {
    const char *device = string_at(entry_at(results, 0), "device");
    double rounds = number_at(results.report, "rounds");
    if (basis != TIMED)
        return phrase("%s on the %s device", basis == COUNTED ? "Counted" : "Computed", device);
    return phrase(
        "Measured on the %s device (%s): %s", device, machine_phrase(json_at(results.report, "hardware")).text,
        rounds == 1 ? "one warm round" : phrase("medians of %.0f warm rounds, ± half their range", rounds).text);
}
