// The wording of a report's figures, and what is claimed for them.
#include "bench/ladder/report.h"

#include <math.h>

#include "weights/config.h"

// ---- Reading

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

Phrase chapter_label(const cJSON *entry) {
    return phrase("%.0f %s", number_at(entry, "chapter"), string_at(entry, "name"));
}

Phrase value_phrase(const cJSON *entry, const char *measure) {
    double value = value_of(entry, measure);
    if (is_time(entry, measure)) {
        Spread spread = {value, number_at(entry, "timing.%s.least", measure),
                         number_at(entry, "timing.%s.most", measure)};
        return with_spread(seconds_phrase(value), spread, 0);
    }
    if (is_in_decibels(measure))
        return decibels_at(entry, measure);
    const char *unit = strstr(measure, "bytes") ? "B" : strstr(measure, "flops") ? "FLOP" : NULL;
    return unit ? amount_phrase(value, unit) : phrase("%.0f", value);
}

bool is_beyond_noise(const cJSON *entry, const char *stage) {
    const char *verdict = string_at(entry, "timing.%s.verdict", stage);
    return strcmp(verdict, verdict_name(FASTER)) == 0 || strcmp(verdict, verdict_name(SLOWER)) == 0;
}

Phrase change_since_before(Results results, int index, const char *measure) {
    if (results.first + index == 0 || is_in_decibels(measure))
        return (Phrase){""};
    const cJSON *entry = entry_at(results, index);
    double before = value_of(entry_at(results, index - 1), measure), after = value_of(entry, measure);
    if (is_time(entry, measure) && !is_beyond_noise(entry, measure))
        return phrase("%s", string_at(entry, "timing.%s.verdict", measure));
    if (before == after || before == 0)
        return phrase("%s", before == after ? "none" : "new");
    double change = (after - before) / before;
    if (after > 0 && change < -0.99) // so that nearly all is not rounded up to all
        return phrase("to 1/%.0f", before / after);
    return fabs(change) < 0.0005 ? phrase("under 0.1%%") : change_phrase(change);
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
