// ltx2_compare and ltx2_compare_ops: each checks what was asked, compares the two runs, and writes the results.
#include <stdlib.h>

#include "bench/compare/comparison.h"
#include "bench/compare/divergence.h"
#include "bench/instruments/report.h"
#include "media/writers.h"
#include "runtime/numbers.h"
#include "runtime/text.h"
#include "setup/job.h"
#include "setup/plan.h"

static void check_options(const Ltx2Compare *options, Error *error) {
    if (!options->a || !options->b)
        refuse(error, "compare needs two runs. Name each by its dump, its MP4 or its folder of frames");
    if (options->threads < 0 || options->threads > MAX_THREADS)
        refuse(error, "--threads %d is out of range. Use 1 to %d, or leave it out for every core", options->threads,
               MAX_THREADS);
    if (options->frame_rate != 0 && !(options->frame_rate >= 1 && options->frame_rate <= 240))
        refuse(error, "--frame-rate %g is out of range. Use 1 to 240", options->frame_rate);

    enum { INPUTS = 4 };
    const NamedPath paths[] = {{"A", options->a},
                               {"B", options->b},
                               {"--wav-a", options->wav_a},
                               {"--wav-b", options->wav_b},
                               {"--report", options->report},
                               {"--side-by-side", options->side_by_side},
                               {"--page", options->page}};
    const OutputFormat formats[] = {AS_JSON, AS_PNG, AS_HTML};
    for (int i = INPUTS; i < COUNT(paths) && !failed(error); i++) {
        if (!paths[i].path)
            continue;
        check_collisions(paths[i], paths, i, error);
        if (is_frame_in(options->a, paths[i].path) || is_frame_in(options->b, paths[i].path))
            refuse(error, "%s %s would become a frame of a run. Choose another path", paths[i].flag, paths[i].path);
        for (int run = A; run < RUNS && !failed(error); run++)
            if (is_picture_of(paths[run].path, paths[i].path, error))
                refuse(error, "%s %s would overwrite a frame of %s. Choose another path", paths[i].flag, paths[i].path,
                       paths[run].flag);
        output_check_as(paths[i].path, formats[i - INPUTS], error);
    }
}

// ---- Progress

typedef struct {
    const Ltx2Compare *options;
    int pass;
    double last_fraction;
} Progress;

static void tell(const Ltx2Compare *options, Ltx2Progress progress, Error *error) {
    if (options->on_progress && !failed(error) && !CALL_HOST(options->on_progress(&progress, options->context)))
        cancel(error);
}

// Only the page's pass is long enough to have a share of the bar.
static void tell_of_frame(void *context, double fraction, Error *error) {
    Progress *progress = context;
    progress->pass += fraction <= progress->last_fraction;
    progress->last_fraction = fraction;
    double overall = progress->options->page ? (progress->pass + fraction) / 2 : progress->pass ? 1 : fraction;
    tell(progress->options, (Ltx2Progress){progress->pass ? "draw" : "compare", overall, false}, error);
}

// ---- Results

static void write_results(const Ltx2Compare *options, const Comparison *comparison, Error *error) {
    tell(options, (Ltx2Progress){"report", 1, true}, error);
    OutputFile files[3] = {0};
    if (options->report && !failed(error))
        files[0] = write_json(cJSON_Duplicate(comparison->findings, true), options->report, error);
    files[1] = write_side_by_side(comparison, options->side_by_side, error);
    files[2] = write_comparison_page(comparison, options->page, error);
    tell(options, (Ltx2Progress){"report", 1, true}, error); // the last chance to cancel
    for (int i = 0; i < COUNT(files); i++)
        output_end(&files[i], error);
}

static Ltx2Distance public_distance(const Distance *distance) {
    return (Ltx2Distance){distance->size.height,
                          distance->size.width,
                          distance->size.frames,
                          .psnr = psnr_of(distance->overall.error),
                          .ssim = distance->overall.ssim,
                          .worst_frame = distance->worst_frame,
                          .worst_psnr = psnr_of(distance->frames[distance->worst_frame].error),
                          .seam_psnr = psnr_of(distance->seam_error),
                          .audio_snr = distance->audio_snr};
}

Ltx2Status ltx2_compare(const Ltx2Compare *options, Ltx2Distance *distance, char **table, Ltx2Error *public_error) {
    IN_C_LOCALE;
    Error error = {0};
    ClipReader a, b;
    MemoryFile text = {0};
    if (options->tolerance != 0)
        refuse(&error, "--tolerance is for two files of --dump-ops. Leave it out: clips get figures, and no verdict");
    check_options(options, &error);
    clip_reader_open(&a, options->a, options->wav_a, &error);
    clip_reader_open(&b, options->b, options->wav_b, &error);
    Progress progress = {options, .last_fraction = -1};
    Pair pair = {{&a, &b}, options->threads, options->frame_rate, tell_of_frame, &progress};
    Comparison comparison = compare_pair(&pair, options->side_by_side, options->page, &error);
    if (table && begin_text(&text, &error))
        write_findings((Writer){text.stream, .error = &error}, comparison.findings);
    check_text(&text, &error);
    write_results(options, &comparison, &error);

    if (table)
        *table = end_text(&text, &error);
    if (distance)
        *distance = failed(&error) ? (Ltx2Distance){0} : public_distance(&comparison.distance);
    free_comparison(&comparison);
    clip_reader_close(&a);
    clip_reader_close(&b);
    return public_status(&error, public_error);
}

// ---- Dumps of ops

static void check_op_options(const Ltx2Compare *options, Error *error) {
    const NamedPath for_clips[] = {{"--page", options->page},
                                   {"--side-by-side", options->side_by_side},
                                   {"--wav-a", options->wav_a},
                                   {"--wav-b", options->wav_b},
                                   {"--frame-rate", options->frame_rate != 0 ? "" : NULL}};
    for (int i = 0; i < COUNT(for_clips); i++)
        if (for_clips[i].path)
            refuse(error, "%s is for clips, and a dump of ops holds none. Leave it out", for_clips[i].flag);
    if (!(options->tolerance >= 0 && options->tolerance < 1))
        refuse(error, "--tolerance %g is out of range. Use a relative error from 0 to below 1, such as 0.05",
               options->tolerance);
    check_options(options, error);
}

static void save_divergence(const Ltx2Compare *options, const Divergence *divergence, Error *error) {
    tell(options, (Ltx2Progress){"report", 1, true}, error);
    if (!options->report || failed(error))
        return;
    OutputFile file = write_json(divergence_as_json(divergence, error), options->report, error);
    output_end(&file, error);
}

static Ltx2Parting public_parting(const Divergence *found) {
    Ltx2Parting divergence = {divergence_verdict_name(found->verdict), found->pairs, found->op[A], found->op[B],
                              .relative_error = found->difference.error};
    if (found->op[A] != NO_OP) {
        APPEND(divergence.place, "%s", found->logs[A].ops[found->op[A]].place);
        APPEND(divergence.op, "%s", found->logs[A].ops[found->op[A]].op);
    }
    return divergence;
}

Ltx2Status ltx2_compare_ops(const Ltx2Compare *options, Ltx2Parting *parting, char **table, Ltx2Error *public_error) {
    IN_C_LOCALE;
    Error error = {0};
    OpLog logs[RUNS];
    MemoryFile text = {0};
    check_op_options(options, &error);
    for (int run = A; run < RUNS; run++) {
        tell(options, (Ltx2Progress){"compare", (double)run / RUNS, false}, &error);
        op_log_open(&logs[run], run == A ? options->a : options->b, &error);
    }
    Divergence found = find_divergence(logs, options->tolerance, &error);
    if (table && begin_text(&text, &error))
        write_divergence((Writer){text.stream, .error = &error}, &found);
    check_text(&text, &error);
    save_divergence(options, &found, &error);

    if (table)
        *table = end_text(&text, &error);
    if (parting)
        *parting = failed(&error) ? (Ltx2Parting){.op_a = NO_OP, .op_b = NO_OP} : public_parting(&found);
    for (int run = A; run < RUNS; run++)
        op_log_close(&logs[run]);
    return public_status(&error, public_error);
}
