// ltx2 generate: one clip from one prompt.
#include "cli/cli.h"

int generate_command(char **arguments) {
    Options options;
    if (!parse_options(arguments, FOR_GENERATE, &options))
        return EXIT_BAD_INPUT;
    if (options.help)
        return print_help(FOR_GENERATE);

    Ltx2Report report;
    Ltx2Error error;
    options.job.skip_frames_digest = true; // the closing table has no digests
    monitor_begin(&options.job, options.quiet);
    Ltx2Status status = ltx2_generate(&options.job, &report, &error);
    monitor_end();
    if (status == LTX2_OK && !options.quiet)
        print_summary(stderr, &report); // standard output is left for --report /dev/stdout and the like
    return exit_status(status, &error);
}
