// ltx2 conformance: does a device compute each op as it is defined?
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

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

int conformance_command(char **arguments) {
    Options options;
    if (!parse_options(arguments, FOR_CONFORMANCE, &options))
        return EXIT_BAD_INPUT;
    if (options.help)
        return print_help(FOR_CONFORMANCE);

    char *table;
    Ltx2Error error;
    monitor_begin(&options.job, options.quiet);
    watch_for_crashes();
    options.conformance.on_progress = options.job.on_progress;
    options.conformance.on_trial = on_trial;
    Ltx2Status status = ltx2_conformance(&options.conformance, NULL, &table, &error);
    monitor_end();
    return end_with_table(table, arguments, options.quiet, status, &error);
}
