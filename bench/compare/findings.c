// The terminal's table and the page are both made from the JSON, so the three cannot disagree.
#include "bench/compare/comparison.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/json.h"
#include "weights/config.h"

enum { DEFAULT_FRAME_RATE = 24 };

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
        add_decibels(psnr, NULL, psnr_of(frame->error));
        json_add(ssim, NULL, ssim_as_json(frame->ssim));
    }
}

// ---- The runs

static void add_run(cJSON *json, const Pair *pair, const Distance *distance, int run, Error *error) {
    const ClipReader *clip = pair->runs[run];
    add_legibly(json, "name", clip->name, error);
    json_add_string(json, "form", clip->form);
    if (clip->prompt)
        add_legibly(json, "prompt", clip->prompt, error);
    add_decibels(json, "jump_psnr", psnr_of(distance->jump[run]));
    add_decibels(json, "step_psnr", psnr_of(distance->usual_step[run]));
}

#define ADD_NOTE(notes, ...) json_add_string(notes, NULL, phrase(__VA_ARGS__).text)

static void add_notes(cJSON *notes, const Pair *pair, const Distance *distance) {
    const ClipReader *a = pair->runs[A], *b = pair->runs[B];
    for (int run = A; run < RUNS; run++) {
        const ClipReader *clip = pair->runs[run];
        if (clip->caveat)
            ADD_NOTE(notes, "%s %s.", LETTERS[run], clip->caveat);
        if (clip->sound.count == 0)
            ADD_NOTE(notes, "%s has no sound to compare: %s.", LETTERS[run], clip->sound.why_absent);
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

static void write_frames(Writer writer, const cJSON *findings) {
    const cJSON *psnr = json_at(findings, "frame_psnr")->child, *ssim = json_at(findings, "frame_ssim")->child;
    Table table = {writer, .columns = "r"};
    add_cells(&table, "Frame\tPSNR\tSSIM\n");
    for (int frame = 0; psnr && ssim; frame++, psnr = psnr->next, ssim = ssim->next)
        add_cells(&table, "%d\t%s\t%.6f\n", frame, decibels_at(psnr, "").text, ssim->valuedouble);
    write_table(&table);
}

static void add_seam(Table *table, const cJSON *findings) {
    add_cells(table, "Loop's seam\t%s, between A's jump from the last frame to the first and B's\n",
              decibels_at(findings, "seam_psnr").text);
    for (int run = A; run < RUNS; run++)
        add_cells(table, "  in %s\t%s across it, and %s across an average step\n", LETTERS[run],
                  decibels_at(json_at(findings, KEYS[run]), "jump_psnr").text,
                  decibels_at(json_at(findings, KEYS[run]), "step_psnr").text);
}

// The summary comes last, where a long table has not scrolled it away.
void write_findings(Writer writer, const cJSON *findings) {
    write_frames(writer, findings);
    fputc('\n', writer.file);
    Table table = {writer, .columns = "l"};
    double frames = number_at(findings, "num_frames");
    add_cells(&table, "A\t%s\nB\t%s\nSize\t%.0fx%.0f, %.0f frame%s\n", string_at(findings, "a.name"),
              string_at(findings, "b.name"), number_at(findings, "width"), number_at(findings, "height"), frames,
              frames == 1 ? "" : "s");
    add_cells(&table, "PSNR\t%s\nSSIM\t%.6f\n", decibels_at(findings, "psnr").text, number_at(findings, "ssim"));
    if (number_at(findings, "psnr") < ENDLESS_DECIBELS)
        add_cells(&table, "Worst frame\t%.0f, at %s\n", number_at(findings, "worst_frame"),
                  decibels_at(findings, "worst_psnr").text);
    if (frames > 1)
        add_seam(&table, findings);
    Phrase sound = decibels_at(findings, "audio_snr");
    add_cells(&table, "Sound's SNR\t%s\n", sound.text[0] ? sound.text : "not compared");
    write_table(&table);
    const cJSON *notes = json_at(findings, "notes");
    for (const cJSON *note = notes->child; note; note = note->next)
        fprintf(writer.file, "%s%s\n", note == notes->child ? "\n" : "", note->valuestring);
}
