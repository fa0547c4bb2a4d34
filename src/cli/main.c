// The ltx2 program: picks a subcommand, and turns errors into messages and exit statuses.
#include <ctype.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

static const char USAGE[] = "usage: ltx2 generate FLAGS...   make a clip with sound from a prompt\n"
                            "       ltx2 ladder FLAGS...     check what each chapter does to the clip, and time them\n"
                            "       ltx2 compare A B         show how far one clip is from another\n"
                            "       ltx2 calibrate FLAGS...  find the layers that sparse attention should leave dense\n"
                            "       ltx2 conformance FLAGS   test a device op by op\n"
                            "       ltx2 inspect FILE...     say what a checkpoint is\n"
                            "\n"
                            "--help after a command lists its flags.\n";

void print_safely(FILE *file, const char *text) {
    for (; *text; text++)
        fputc(iscntrl((unsigned char)*text) ? '?' : *text, file);
}

int complain(const char *format, ...) {
    char message[sizeof(Ltx2Error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fputs("ltx2: ", stderr);
    print_safely(stderr, message);
    fputc('\n', stderr);
    return EXIT_BAD_INPUT;
}

int exit_status(Ltx2Status status, const Ltx2Error *error) {
    if (status == LTX2_OK)
        return EXIT_DONE;
    complain("%s", error->message);
    return status == LTX2_REFUSED ? EXIT_BAD_INPUT : EXIT_FAILED;
}

// The table goes to standard output unless a file is sent there.
int end_with_table(char *table, char **arguments, bool quiet, Ltx2Status status, const Ltx2Error *error) {
    FILE *file = stdout;
    for (; *arguments; arguments++)
        file = strstr(*arguments, "/dev/stdout") ? stderr : file;
    bool lost = table && !quiet && (fputs(table, file) == EOF || fflush(file) != 0);
    free(table);
    if (lost && status == LTX2_OK)
        return exit_status(LTX2_FAILED, &(Ltx2Error){"cannot write the table to standard output"});
    return exit_status(status, error);
}

bool asks_for_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

int main(int count, char **arguments) {
    // A closed pipe or a file size limit is then a failed write, which is reported and cleaned up like any other.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    if (count < 2) {
        fputs(USAGE, stderr);
        return EXIT_BAD_INPUT;
    }
    const char *command = arguments[1];
    if (strcmp(command, "generate") == 0)
        return generate_command(arguments + 2);
    if (strcmp(command, "ladder") == 0)
        return ladder_command(arguments + 2);
    if (strcmp(command, "compare") == 0)
        return compare_command(arguments + 2);
    if (strcmp(command, "calibrate") == 0)
        return calibrate_command(arguments + 2);
    if (strcmp(command, "conformance") == 0)
        return conformance_command(arguments + 2);
    if (strcmp(command, "inspect") == 0)
        return inspect_command(arguments + 2);
    if (strcmp(command, "--version") == 0) {
        puts("ltx2 " LTX2_VERSION);
        return EXIT_DONE;
    }
    if (!asks_for_help(command) && strcmp(command, "help") != 0)
        return complain("there is no command '%s'. Start with 'generate', 'ladder', 'compare', 'calibrate', "
                        "'conformance' or 'inspect'",
                        command);
    fputs(USAGE, stdout);
    return EXIT_DONE;
}
