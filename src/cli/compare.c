// ltx2 compare: how far one run is from another.
#include "cli/cli.h"

int compare_command(char **arguments) {
    Options options;
    if (!parse_options(arguments, FOR_COMPARE, &options))
        return EXIT_BAD_INPUT;
    if (options.help)
        return print_help(FOR_COMPARE);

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
