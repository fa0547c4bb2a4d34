// The subcommands. Each is one call to the library, and prints what came of it.
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

// The table goes to standard output unless a file is sent there.
static int end_with_table(char *table, const Ltx2Command *command, Ltx2Status status, const Ltx2Error *error) {
    FILE *file = stdout;
    for (const char *const *argument = command->ladder.arguments; *argument; argument++)
        file = strstr(*argument, "/dev/stdout") ? stderr : file;
    if (table && !command->quiet)
        fputs(table, file);
    fflush(file); // before any message
    free(table);
    return exit_status(status, error);
}

// ---- generate

// Standard output is left for --report /dev/stdout and the like.
static void print_clip(int line, const Ltx2Report *report, void *context) {
    monitor_next_clip();
    fprintf(stderr, "\nLine %d: ", line);
    print_summary(stderr, report);
}

int generate_command(Ltx2Command *command) {
    Ltx2Report report;
    Ltx2Error error;
    command->job.skip_frames_digest = true; // the closing table has no digests
    monitor_begin(&command->job, command->quiet);
    Ltx2Status status = command->prompts ? ltx2_generate_each(&command->job, command->prompts,
                                                              command->quiet ? NULL : print_clip, &error)
                                         : ltx2_generate(&command->job, &report, &error);
    monitor_end();
    if (status == LTX2_OK && !command->quiet && !command->prompts)
        print_summary(stderr, &report);
    return exit_status(status, &error);
}

// ---- ladder and compare

int ladder_command(Ltx2Command *command) {
    char *table;
    Ltx2Error error;
    monitor_begin(&command->job, command->quiet);
    Ltx2Status status = ltx2_ladder(&command->job, &command->ladder, &table, &error);
    monitor_end();
    return end_with_table(table, command, status, &error);
}

int compare_command(Ltx2Command *command) {
    char *table;
    Ltx2Error error;
    Ltx2Compare *runs = &command->compare;
    monitor_begin(&command->job, command->quiet);
    runs->on_progress = command->job.on_progress;
    Ltx2Status status = ltx2_is_op_dump(runs->a) || ltx2_is_op_dump(runs->b)
                            ? ltx2_compare_ops(runs, NULL, &table, &error)
                            : ltx2_compare(runs, NULL, &table, &error);
    monitor_end();
    return end_with_table(table, command, status, &error);
}

// ---- calibrate

static void print_ranking(FILE *file, const Ltx2Calibration *result) {
    fprintf(file, "How far the video's velocity moves when one layer keeps %g of its blocks\n\n%5s %9s\n",
            result->sparse_keep, "layer", "harm");
    for (int i = 0; i < result->layers; i++)
        fprintf(file, "%5d %8.3f%%%s\n", result->ranking[i].layer, 100 * result->ranking[i].harm,
                i < result->dense_count ? "  dense" : "");
    fprintf(file, "\nTo use this: --with sparse-attention --sparse-keep %g --dense-layers %s\n", result->sparse_keep,
            result->dense_layers);
    print_port_use(file, &result->port);
}

int calibrate_command(Ltx2Command *command) {
    Ltx2Calibration result;
    Ltx2Error error;
    monitor_begin(&command->job, command->quiet);
    Ltx2Status status = ltx2_calibrate(&command->job, command->dense_count, &result, &error);
    monitor_end();
    const char *report = command->job.report;
    FILE *file = report && strcmp(report, "/dev/stdout") == 0 ? stderr : stdout;
    if (status == LTX2_OK && !(command->quiet && report)) // without a report, the table is all that there is
        print_ranking(file, &result);
    return exit_status(status, &error);
}

// ---- conformance

// A new kernel is as likely to crash as to be wrong, so the words for that are kept ready.
static char last_words[8192];

static void on_trial(const char *command, void *context) {
    snprintf(last_words, sizeof last_words, "\nltx2: the device crashed. To see it again: %s\n", command);
}

// The signal's own action has been put back, and is taken if no trial has begun.
static void on_crash(int number) {
    if (last_words[0] && write(STDERR_FILENO, last_words, strlen(last_words)) > 0)
        _exit(EXIT_FAILED);
    raise(number);
}

static void watch_for_crashes(void) {
    const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction before;
        sigaction(numbers[i], NULL, &before);
        if (before.sa_handler == SIG_DFL) // a sanitizer says more
            sigaction(numbers[i], &(struct sigaction){.sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND}, NULL);
    }
}

int conformance_command(Ltx2Command *command) {
    char *table;
    Ltx2Error error;
    monitor_begin(&command->job, command->quiet);
    watch_for_crashes();
    command->conformance.on_progress = command->job.on_progress;
    command->conformance.on_trial = on_trial;
    Ltx2Status status = ltx2_conformance(&command->conformance, NULL, &table, &error);
    monitor_end();
    return end_with_table(table, command, status, &error);
}

// ---- inspect

static void print_line(const char *label, const char *text) {
    printf("  %-8s ", label);
    print_safely(stdout, text);
    putchar('\n');
}

static int inspect(const char *path) {
    Ltx2Checkpoint checkpoint;
    Ltx2Error error;
    Ltx2Status status = ltx2_inspect(path, &checkpoint, &error);
    if (status != LTX2_OK || lost_file())
        return exit_status(status, &error);

    print_safely(stdout, path);
    putchar('\n');
    print_line("is", checkpoint.description);
    if (checkpoint.sizes[0])
        print_line("sizes", checkpoint.sizes);
    printf("  %-8s %" PRId64 " values in %" PRId64 " tensors, %.3g GB\n", "holds", checkpoint.parameters,
           checkpoint.tensors, (double)checkpoint.file_bytes / 1e9);
    print_line("types", checkpoint.types);
    print_line(checkpoint.flag ? "flag" : "no use", checkpoint.flag ? checkpoint.flag : checkpoint.unsupported);
    return EXIT_DONE;
}

static int list_ops(const char *path, Ltx2OpListing listing) {
    char *table;
    Ltx2Error error;
    listing.path = path;
    Ltx2Status status = ltx2_list_ops(&listing, &table, &error);
    if (table)
        fputs(table, stdout);
    free(table);
    return exit_status(status, &error);
}

int inspect_command(Ltx2Command *command) {
    if (command->file_count == 0)
        return complain("inspect needs a file. Name a .safetensors checkpoint, a Gemma folder or a file of --dump-ops");
    bool wants_ops = command->listing.ops || command->listing.row.given || command->listing.columns;
    int worst = EXIT_DONE;
    for (const char **path = command->files; path < command->files + command->file_count; path++) {
        int status = wants_ops || ltx2_is_op_dump(*path) ? list_ops(*path, command->listing) : inspect(*path);
        worst = status > worst ? status : worst;
    }
    return worst;
}
