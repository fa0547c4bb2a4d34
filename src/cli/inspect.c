// ltx2 inspect: what each of some checkpoints is, or what a dump of ops holds.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/cli.h"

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

int inspect_command(char **arguments) {
    Options options;
    if (!parse_options(arguments, FOR_INSPECT, &options))
        return EXIT_BAD_INPUT;
    if (options.help)
        return print_help(FOR_INSPECT);
    if (options.file_count == 0)
        return complain("inspect needs a file. Name a .safetensors checkpoint, a Gemma folder or a file of --dump-ops");
    bool wants_ops = options.listing.ops || options.listing.row.given || options.listing.columns;
    int worst = EXIT_DONE;
    for (char **path = options.files; path < options.files + options.file_count; path++) {
        int status = wants_ops || ltx2_is_op_dump(*path) ? list_ops(*path, options.listing) : inspect(*path);
        worst = status > worst ? status : worst;
    }
    return worst;
}
