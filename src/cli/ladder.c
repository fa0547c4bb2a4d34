// ltx2 ladder: one job through a range of chapters.
#include "cli/cli.h"

int ladder_command(char **arguments) {
    Options options;
    if (!parse_options(arguments, FOR_LADDER, &options))
        return EXIT_BAD_INPUT;
    if (options.help)
        return print_help(FOR_LADDER);

    char *table;
    Ltx2Error error;
    options.ladder.arguments = (const char *const *)arguments;
    monitor_begin(&options.job, options.quiet);
    Ltx2Status status = ltx2_ladder(&options.job, &options.ladder, &table, &error);
    monitor_end();
    return end_with_table(table, arguments, options.quiet, status, &error);
}
