// ltx2 calibrate: which layers does sparse attention harm most?
#include <string.h>

#include "cli/cli.h"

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

int calibrate_command(char **arguments) {
    Options options;
    if (!parse_options(arguments, FOR_CALIBRATE, &options))
        return EXIT_BAD_INPUT;
    if (options.help)
        return print_help(FOR_CALIBRATE);

    Ltx2Calibration result;
    Ltx2Error error;
    monitor_begin(&options.job, options.quiet);
    Ltx2Status status = ltx2_calibrate(&options.job, options.dense_count, &result, &error);
    monitor_end();
    const char *report = options.job.report;
    FILE *file = report && strcmp(report, "/dev/stdout") == 0 ? stderr : stdout;
    if (status == LTX2_OK && !(options.quiet && report)) // without a report, the table is all that there is
        print_ranking(file, &result);
    return exit_status(status, &error);
}
