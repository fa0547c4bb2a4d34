// --help, and the examples in it.
#include <string.h>

#include "ltx2.h"
#include "media.h"
#include "program.h"

static const char *const COMMANDS[] = {"", "generate", "ladder", "compare", "calibrate", "conformance", "inspect"};
enum { COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS };

static Outcome run_program(const char *arguments) {
    Outcome outcome = {0};
    outcome.status = run_shell(text("'%s' %s", program_path(), arguments), &outcome.output);
    return outcome;
}

// Runs a command's examples as a script, in which `ltx2` is a shell function with this body. The pocket model stands in
// for the released files.
static void run_examples(const char *command, const char *body) {
    Outcome help = run_program(text("%s --help", command));
    assert_outcome(help, 0, text("usage: ltx2 %s|\nExamples\n  # |\n  ltx2 %s", command, command));
    const char *script = text("set -e; program=$(realpath '%s') pocket=$PWD/pocket; cd '%s'\n"
                              "mkdir -p models/LTX-2.5; ln -s \"$pocket/weights\" models/LTX-2.5\n"
                              "cp \"$pocket/guide.png\" fox.jpg\n"
                              "ltx2() { %s; }\n%s",
                              program_path(), scratch_path(""), body, strstr(help.output, "\nExamples\n") + 10);
    write_file(scratch_path("examples.sh"), script, (int64_t)strlen(script));
    Outcome outcome = {0};
    outcome.status = run_shell(text("sh '%s'", scratch_path("examples.sh")), &outcome.output);
    assert_outcome(outcome, 0, "");
}

// The flags before --help are read, and refused if they are wrong.
START_TEST(the_examples_have_flags_that_exist) {
    run_examples(COMMANDS[_i], "\"$program\" \"$@\" --help >/dev/null");
}
END_TEST

// tools/port-check.sh runs those that need a port.
START_TEST(the_examples_run) {
    run_examples(COMMANDS[_i], "case $* in *libmine*) ;; *) \"$program\" \"$@\" >/dev/null ;; esac");
}
END_TEST

START_TEST(help_and_the_version_are_where_users_look) {
    assert_outcome(run_program(""), 2, "usage: ltx2 generate");
    assert_outcome(run_program("help"), 0, "usage: ltx2 generate|ltx2 inspect");
    assert_outcome(run_program("help --help"), 0, "usage: ltx2 generate|ltx2 inspect");
    assert_outcome(run_program("help ladder"), 0, "usage: ltx2 ladder|--gate-only");
    assert_outcome(run_program("help generat"), 2, "no command 'generat'");
    assert_outcome(run_program("--version"), 0, "ltx2 " LTX2_VERSION "\n");
}
END_TEST

SUITE(help) {
    add_test(suite, the_examples_have_flags_that_exist, COMMAND_COUNT);
    add_slow_test(MISSING_FFMPEG, suite, the_examples_run, 0, COMMAND_COUNT);
    add_test(suite, help_and_the_version_are_where_users_look, 1);
}
