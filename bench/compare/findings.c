// The terminal's table and the page are both made from the JSON, so the three cannot disagree.
#include "bench/compare/findings.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/json.h"
#include "runtime/text.h"
#include "weights/config.h"

enum { DEFAULT_FRAME_RATE = 24 };

static const char *const KEYS[RUNS] = {"a", "b"}, *const LETTERS[RUNS] = {"A", "B"};

// ---- Figures

static cJSON *ssim_as_json(double ssim) {
    return cJSON_CreateNumber(round(ssim * 1e6) / 1e6);
}

void add_distance(cJSON *json, const Distance *distance) {
    add_decibels(json, "psnr", psnr_of(distance->overall.error));
    json_add(json, "ssim", ssim_as_json(distance->overall.ssim));
    json_add_number(json, "worst_frame", (double)distance->worst_frame);
    add_decibels(json, "worst_psnr", psnr_of(distance->frames[distance->worst_frame].error));
    add_decibels(json, "seam_psnr", psnr_of(distance->seam_error));
    add_decibels(json, "audio_snr", distance->audio_snr);
    cJSON *psnr = json_add_array(json, "frame_psnr"), *ssim = json_add_array(json, "frame_ssim");
    for (const FrameDistance *frame = distance->frames; frame < distance->frames + distance->size.frames; frame++) {
        json_add(psnr, NULL, decibels_as_json(psnr_of(frame->error)));
        json_add(ssim, NULL, ssim_as_json(frame->ssim));
    }
}

// ---- The runs

static void add_run(cJSON *json, const Pair *pair, const Distance *distance, int run, Error *error) {
    const Footage *footage = pair->runs[run];
    add_legibly(json, "name", footage->name, error);
    json_add_string(json, "form", footage->form);
    if (footage->prompt)
        add_legibly(json, "prompt", footage->prompt, error);
    add_decibels(json, "jump_psnr", psnr_of(distance->jump[run]));
    add_decibels(json, "step_psnr", psnr_of(distance->usual_step[run]));
}

#define ADD_NOTE(notes, ...)                                                                                           \
    do {                                                                                                               \
        char note[256];                                                                                                \
        snprintf(note, sizeof note, __VA_ARGS__);                                                                      \
        json_add(notes, NULL, cJSON_CreateString(note));                                                               \
    } while (0)

static void add_notes(cJSON *notes, const Pair *pair, const Distance *distance) {
    const Footage *a = pair->runs[A], *b = pair->runs[B];
    for (int run = A; run < RUNS; run++) {
        const Footage *footage = pair->runs[run];
        if (footage->caveat)
            ADD_NOTE(notes, "%s %s.", LETTERS[run], footage->caveat);
        if (footage->sound.count == 0)
            ADD_NOTE(notes, "%s has no sound to compare: %s.", LETTERS[run], footage->sound.why_absent);
    }
    if (a->sound.count > 0 && b->sound.count > 0 && sample_rates_differ(pair))
        ADD_NOTE(notes, "The sound is not compared: A has %" PRId64 " samples at %d Hz, and B %" PRId64 " at %d Hz.",
                 a->sound.count, a->sound.rate, b->sound.count, b->sound.rate);
    else if (distance->samples > 0 && (a->sound.count != b->sound.count || distance->samples >= MAX_SAMPLES))
        ADD_NOTE(notes, "The sound is compared over its first %" PRId64 " samples: %s.", distance->samples,
                 distance->samples >= MAX_SAMPLES  ? "no more are read"
                 : a->sound.count > b->sound.count ? "A has more"
                                                   : "B has more");
    if (a->frame_rate > 0 && b->frame_rate > 0 && fabs(a->frame_rate / b->frame_rate - 1) > 1e-4)
        ADD_NOTE(notes, "A has %g frames a second, and B %g. Frames are paired by their numbers.", a->frame_rate,
                 b->frame_rate);
    if (a->prompt && b->prompt && strcmp(a->prompt, b->prompt) != 0)
        ADD_NOTE(notes, "The runs have different prompts.");
}

static double frame_rate_of(const Pair *pair) {
    const double rates[] = {pair->frame_rate, pair->runs[A]->frame_rate, pair->runs[B]->frame_rate, DEFAULT_FRAME_RATE};
    const double *rate = rates;
    while (*rate <= 0)
        rate++;
    return *rate;
}

cJSON *findings_of(const Pair *pair, const Distance *distance, Error *error) {
    if (failed(error))
        return NULL;
    cJSON *json = cJSON_CreateObject();
    for (int run = A; run < RUNS; run++)
        add_run(json_add_object(json, KEYS[run]), pair, distance, run, error);
    json_add_number(json, "width", (double)distance->size.width);
    json_add_number(json, "height", (double)distance->size.height);
    json_add_number(json, "num_frames", (double)distance->size.frames);
    json_add_number(json, "frame_rate", frame_rate_of(pair));
    add_distance(json, distance);
    add_notes(json_add_array(json, "notes"), pair, distance);
    json_check(json, error);
    return json;
}

// ---- In words

static double number(const cJSON *json, const char *key) {
    return cJSON_GetNumberValue(json_at(json, key));
}

static void print_frames(FILE *file, const cJSON *findings) {
    const cJSON *psnr = json_at(findings, "frame_psnr")->child, *ssim = json_at(findings, "frame_ssim")->child;
    fputs("Frame       PSNR      SSIM\n", file);
    for (int frame = 0; psnr && ssim; frame++, psnr = psnr->next, ssim = ssim->next)
        fprintf(file, "%5d  %9s  %8.6f\n", frame, decibel_text(psnr).text, ssim->valuedouble);
}

static void print_seam(FILE *file, const cJSON *findings) {
    fprintf(file, "Loop's seam  %s, between A's jump from the last frame to the first and B's\n",
            decibel_text(json_at(findings, "seam_psnr")).text);
    for (int run = A; run < RUNS; run++)
        fprintf(file, "  in %s       %s across it, and %s across an average step\n", LETTERS[run],
                decibel_text(json_at(json_at(findings, KEYS[run]), "jump_psnr")).text,
                decibel_text(json_at(json_at(findings, KEYS[run]), "step_psnr")).text);
}

// The summary comes last, where a long table has not scrolled it away.
void print_findings(FILE *file, const cJSON *findings) {
    DecibelText sound = decibel_text(json_at(findings, "audio_snr"));
    print_frames(file, findings);
    fprintf(file, "\nA            %s\nB            %s\nSize         %.0fx%.0f, %.0f frame%s\n",
            cJSON_GetStringValue(json_at(findings, "a.name")), cJSON_GetStringValue(json_at(findings, "b.name")),
            number(findings, "width"), number(findings, "height"), number(findings, "num_frames"),
            number(findings, "num_frames") == 1 ? "" : "s");
    fprintf(file, "PSNR         %s\nSSIM         %.6f\n", decibel_text(json_at(findings, "psnr")).text,
            number(findings, "ssim"));
    if (number(findings, "psnr") < ENDLESS_DECIBELS)
        fprintf(file, "Worst frame  %.0f, at %s\n", number(findings, "worst_frame"),
                decibel_text(json_at(findings, "worst_psnr")).text);
    if (number(findings, "num_frames") > 1)
        print_seam(file, findings);
    fprintf(file, "Sound's SNR  %s\n", sound.text[0] ? sound.text : "not compared");
    const cJSON *notes = json_at(findings, "notes");
    for (const cJSON *note = notes->child; note; note = note->next)
        fprintf(file, "%s%s\n", note == notes->child ? "\n" : "", note->valuestring);
}
