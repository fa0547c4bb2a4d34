// --help, and the examples in it.
#include <string.h>

#include "ltx2.h"
#include "media.h"
#include "program.h"

static const char *const COMMANDS[] = {"", "generate", "ladder", "compare", "calibrate", "conformance", "inspect"};
enum { COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS };

static Outcome run_program(const char *arguments) {
    return run_command("'%s' %s", program_path(), arguments);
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
    write_string(scratch_path("examples.sh"), script);
    must_run("sh '%s'", scratch_path("examples.sh"));
}

// The flags before --help are read, and refused if they are wrong.
TEST(the_examples_have_flags_that_exist, .runs = COMMAND_COUNT) {
    run_examples(COMMANDS[_i], "\"$program\" \"$@\" --help >/dev/null");
}

// tools/port-check.sh runs those that need a port.
TEST(the_examples_run, .runs = COMMAND_COUNT, .slow = true, .unless = MISSING_FFMPEG) {
    run_examples(COMMANDS[_i], "case $* in *libmine*) ;; *) \"$program\" \"$@\" >/dev/null ;; esac");
}

TEST(help_and_the_version_are_where_users_look) {
    assert_outcome(run_program(""), 2, "usage: ltx2 generate");
    assert_outcome(run_program("help"), 0, "usage: ltx2 generate|ltx2 inspect");
    assert_outcome(run_program("help --help"), 0, "usage: ltx2 generate|ltx2 inspect");
    assert_outcome(run_program("help ladder"), 0, "usage: ltx2 ladder|--gate-only");
    assert_outcome(run_program("help generat"), 2, "no command 'generat'");
    assert_outcome(run_program("--version"), 0, "ltx2 " LTX2_VERSION "\n");
}
