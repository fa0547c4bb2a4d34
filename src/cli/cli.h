// What the files of the command line share. It uses the library as any other program would.
#pragma once

#include <stdio.h>

#include "ltx2.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_BAD_INPUT = 2 };

// The subcommands. `arguments` follow the subcommand's name, and end in NULL.
int generate_command(char **arguments);
int ladder_command(char **arguments);
int compare_command(char **arguments);
int calibrate_command(char **arguments);
int conformance_command(char **arguments);
int inspect_command(char **arguments);

// Prints a line to standard error, and returns EXIT_BAD_INPUT.
int complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
int exit_status(Ltx2Status status, const Ltx2Error *error); // prints the error, if there is one

// The same for a command whose product is a table, which may be NULL. It prints the table first, and frees it.
int end_with_table(char *table, char **arguments, bool quiet, Ltx2Status status, const Ltx2Error *error);

// Prints text that came from a file or an argument. Control characters, which a terminal would obey, become '?'.
void print_safely(FILE *file, const char *text);

bool asks_for_help(const char *argument);

// ---- options.c and flags.c

enum { MAX_LISTED_CHAPTERS = 32, MAX_LISTED_BLOCKS = 64 };

typedef struct {
    Ltx2Job job; // points into the rest, so this must not move
    Ltx2Image images[LTX2_MAX_IMAGES];
    const char *with[MAX_LISTED_CHAPTERS + 1], *without[MAX_LISTED_CHAPTERS + 1];
    Ltx2Lora loras[LTX2_MAX_LORAS];
    int video_stg_blocks[MAX_LISTED_BLOCKS], audio_stg_blocks[MAX_LISTED_BLOCKS];
    bool quiet, help;
    Ltx2Compare compare;
    Ltx2Conformance conformance;
    Ltx2OpListing listing;
    char **files; // for inspect
    int file_count;
    Ltx2Ladder ladder; // these two are last, which is how their commands' flags are told from the others
    int dense_count;
} Options;

typedef enum { FOR_GENERATE, FOR_LADDER, FOR_COMPARE, FOR_CALIBRATE, FOR_CONFORMANCE, FOR_INSPECT } Command;

// False after it has complained.
bool parse_options(char **arguments, Command command, Options *options);
void print_options(Command command);

// ---- help.c

void print_commands(FILE *file);
int print_help(Command command); // returns EXIT_DONE

// ---- monitor.c

// Sets the job's callbacks: warnings, progress as a bar on a terminal or as lines in a log, and a clean stop on Ctrl-C.
void monitor_begin(Ltx2Job *job, bool quiet);
void monitor_cancel(void); // at the next progress report; safe in a signal handler
void monitor_end(void);    // does not return if a signal came

// ---- bus_error.c

void catch_bus_errors(void);
const char *lost_file(void); // a mapped file that could no longer be read, or NULL

// ---- summary.c

void print_summary(FILE *file, const Ltx2Report *report);
void print_port_use(FILE *file, const Ltx2PortUse *use); // nothing, unless the device is a port
