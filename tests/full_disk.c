// Whichever output meets a full disk, and whenever, the program names the file, the cause and the remedy, exits with 1
// and leaves the earlier outputs as they were. A limit on the size of files stands in for the disk.
#include <string.h>
#include <sys/stat.h>

#include "media.h"
#include "runtime/numbers.h"
#include "shortage.h"

#define DRY_LADDER "ladder " SHORT_JOB " --device dry --chapters 8-9"

static const struct {
    const char *command, *file;
} OUTPUTS[] = {
    {"generate " SHORT_JOB " --wav out/x", "out/x"},
    {"generate " SHORT_JOB " --frames-dir out/x", "out/x/frame_00000.png"},
    {"generate " SHORT_JOB " --dump out/x", "out/x"},
    {"generate " SHORT_JOB " --contact-sheet out/x", "out/x"},
    {"generate " SHORT_JOB " --trace out/x", "out/x"},
    {"generate " SHORT_JOB " --device dry --report out/x", "out/x"},
    {DRY_LADDER " --report out/x", "out/x"},
    {DRY_LADDER " --markdown out/x", "out/x"},
    {DRY_LADDER " --chart out/x", "out/x"},
    {"compare a b --report out/x", "out/x"},
    {"compare a b --side-by-side out/x", "out/x"},
    {"compare a b --page out/x", "out/x"},
    {"generate " SHORT_JOB " --dump-ops out/x", "out/x"},
    {CALIBRATION " --report out/x", "out/x"},
    {"generate " SHORT_JOB " --output-path out/x", "out/x"},
};
enum { SLOW_OUTPUT = COUNT(OUTPUTS) - 2, MP4_OUTPUT = COUNT(OUTPUTS) - 1 };

static void assert_survived(Outcome outcome, const char *words, uint64_t old_outputs) {
    assert_outcome(outcome, 1, words);
    ck_assert_msg(!strstr(outcome.output, ".ltx2-") && !strstr(outcome.output, "leaked"), "%s", outcome.output);
    ck_assert_msg(hash_outputs(true) == old_outputs, "an output is lost or a temporary is left: %s", outcome.output);
}

// At the first byte, half-way, and among the last, which reach the disk only when the file is closed. The quick run
// takes the first and one of the others.
static void fill_disk_under(int output) {
    enter_scratch();
    assert_outcome(run_short((Shortage){0}, OUTPUTS[output].command), 0, "");
    struct stat whole;
    ck_assert_int_eq(stat(OUTPUTS[output].file, &whole), 0);
    age_outputs();
    uint64_t old_outputs = hash_outputs(true);
    const off_t limits[] = {0, whole.st_size / 2, whole.st_size - whole.st_size / 50 - 16}; // times vary in length
    for (int i = 0; i < COUNT(limits); i++) {
        if (!full_run() && i == 1 + output % 2)
            continue;
        Shortage shortage = {.has_limit = true, .resource = RLIMIT_FSIZE, .limit = (rlim_t)limits[i]};
        assert_survived(
            run_short(shortage, OUTPUTS[output].command),
            text("cannot write |%s|: File too large. Raise `ulimit -f`", i ? OUTPUTS[output].file : "out/x"),
            old_outputs);
    }
}

TEST(an_output_may_be_cut_off_anywhere, .runs = SLOW_OUTPUT + 1, .quick = SLOW_OUTPUT) {
    fill_disk_under(_i);
}

TEST(an_mp4_may_be_cut_off_anywhere, .unless = MISSING_FFMPEG) {
    fill_disk_under(MP4_OUTPUT);
}

// ---- Several outputs at once

static const char *const TOGETHER[] = {
    "compare a b --report out/r --side-by-side out/s --page out/p",
    DRY_LADDER " --report out/r --markdown out/m --chart out/c",
    "generate " SHORT_JOB MP4_IF_POSSIBLE " --wav out/w --frames-dir out/f --contact-sheet out/c --dump out/d"
    " --report out/r --trace out/t",
    "ladder " SHORT_JOB " --chapters 9-9 --gate-only --no-reference --report out/r --comparisons out/looks",
};

// No file may have replaced its old one by the time that another is found not to fit.
TEST(the_disk_may_turn_out_full_only_when_a_file_is_flushed, .runs = COUNT(TOGETHER), .quick = 2,
     .unless = MISSING_OWN_ALLOCATOR) {
    enter_scratch();
    assert_outcome(run_short((Shortage){0}, TOGETHER[_i]), 0, "");
    age_outputs();
    uint64_t old_outputs = hash_outputs(true);
    int files = 0;
    for (;; files++) {
        Outcome outcome = run_short((Shortage){.setting = text("SHORTAGE_SYNC=%d", files + 1)}, TOGETHER[_i]);
        if (!strstr(outcome.output, "shortage: struck"))
            break;
        assert_survived(outcome, "cannot write /|/out/|: No space left on device. Free some space", old_outputs);
    }
    ck_assert_int_ge(files, 3);
}

TEST(a_stream_waits_in_a_folder_that_may_be_full, .runs = 2, .unless = missing_file("/dev/stdout")) {
    enter_scratch();
    uint64_t old_outputs = hash_outputs(true);
    Shortage shortage = {.has_limit = true, .resource = RLIMIT_FSIZE, .limit = _i ? 100 : 0};
    assert_survived(run_short(shortage, "compare a b --report /dev/stdout"),
                    "cannot prepare /dev/stdout in out: File too large. Set TMPDIR", old_outputs);
}

static const char *const PRINTERS[] = {"--help",      "generate --help", "inspect pocket/weights/*upscaler*",
                                       "compare a b", DRY_LADDER,        CALIBRATION};

TEST(standard_output_may_be_full, .runs = COUNT(PRINTERS), .quick = COUNT(PRINTERS) - 1) {
    enter_scratch();
    assert_outcome(run_short((Shortage){0}, text("%s >/dev/full", PRINTERS[_i])), 1,
                   "cannot write to standard output: No space left on device. Free some space");
}
