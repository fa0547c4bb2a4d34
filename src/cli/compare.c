// ltx2 compare: how far one run is from another.
#include "cli/cli.h"

int compare_command(char **arguments) {
    Options options;
    if (!parse_options(arguments, FOR_COMPARE, &options))
        return EXIT_BAD_INPUT;
    if (options.help) {
        puts("usage: ltx2 compare A B [FLAGS...]\n\n"
             "Gives each frame's PSNR and SSIM, the error at a loop's seam, and the sound's SNR.\n"
             "A run is the file of --dump, the MP4 of --output-path, or the folder of --frames-dir.\n"
             "For two files of --dump-ops, it names the first op and layer at which the runs part.");
        print_options(FOR_COMPARE);
        return EXIT_DONE;
    }

    char *table;
    Ltx2Error error;
    monitor_begin(&options.job, options.quiet);
    options.compare.on_progress = options.job.on_progress;
    Ltx2Status status = ltx2_is_op_dump(options.compare.a) || ltx2_is_op_dump(options.compare.b)
                            ? ltx2_compare_ops(&options.compare, NULL, &table, &error)
                            : ltx2_compare(&options.compare, NULL, &table, &error);
    monitor_end();
    return end_with_table(table, arguments, options.quiet, status, &error);
}
