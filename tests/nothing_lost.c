// The outputs spare the user's own files, keep finished work, are what their names say, and are tried before the work.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "media.h"
#include "media/output_file.h"
#include "media/writers.h"
#include "runtime/numbers.h"
#include "shortage.h"

#define GENERATE "generate " SHORT_JOB

static int64_t size_of(const char *path) {
    struct stat status;
    ck_assert_int_eq(stat(path, &status), 0);
    return status.st_size;
}

// ---- A folder of frames

static const char *frame_path(int index) {
    return scratch_path(text("frames/frame_%05d.png", index));
}

static ClipWriter *draft_frames(int frames, Error *error) {
    ClipPaths paths = {.frames_folder = scratch_path("frames")};
    ClipFormat format = {frames, 2, 2, 24, .prompt = ""};
    ClipWriter *writer = clip_check(&paths, frames, error) ? clip_begin(&paths, &format, NULL, error) : NULL;
    add_noise_frames(writer, &format, frames, error);
    return writer;
}

// Runs of any length take turns with a user who saves, retouches and deletes frames.
TEST(only_our_own_frames_are_ever_touched) {
    enum { NAMES = 12 };
    enum { NOBODYS, OURS, THE_USERS } owners[NAMES] = {NOBODYS};
    ck_assert_int_eq(mkdir(scratch_path("frames"), 0777), 0);
    Random random = {14};
    int refusals = 0, spared = 0;
    for (int turn = 0; turn < 60; turn++) {
        for (int change = 0; change < 4; change++) {
            int index = (int)random_between(&random, 0, NAMES - 1);
            owners[index] = change ? NOBODYS : THE_USERS;
            if (change)
                remove(frame_path(index));
            else
                write_string(frame_path(index), "mine");
        }
        int frames = (int)random_between(&random, 1, NAMES / 2);
        bool blocked = false;
        for (int index = 0; index <= frames; index++)
            blocked |= owners[index] == THE_USERS;
        Error error = {0};
        clip_end(draft_frames(frames, &error), &error);
        ck_assert_int_eq(error.status, blocked ? STATUS_REFUSED : STATUS_OK);
        refusals += blocked;
        for (int index = 0; index < NAMES; index++) {
            if (owners[index] == THE_USERS)
                assert_file_holds(frame_path(index), "mine");
            else if (!blocked)
                owners[index] = index < frames ? OURS : NOBODYS;
            ck_assert_int_eq(file_exists(frame_path(index)), owners[index] != NOBODYS);
            spared += !blocked && owners[index] == THE_USERS;
        }
    }
    ck_assert(refusals > 5 && refusals < 55 && spared > 5);
}

TEST(a_users_frames_are_refused_with_the_remedy) {
    enter_scratch();
    must_run("cd b && sha256sum --check " FRAMES_LIST " && rm " FRAMES_LIST);
    assert_outcome(run_short((Shortage){0}, "generate " SHORT_JOB " --frames-dir b"), 2,
                   "b/frame_00000.png is in the way|Choose another folder, or move or delete");
    ck_assert_int_eq(count_entries("b"), 2);
}

static const struct {
    const char *link, *command, *words;
} LINKS[] = {
    {"ln -s ../in.png out/frame_00000.png", "--frames-dir out", "is in the way"},
    {"ln in.png out/frame_00000.png", "--frames-dir out", "is in the way"},
    {"ln -s ../in.png out/a.png", "--contact-sheet out/a.png", "would overwrite the file of --image"},
    {"ln in.png out/a.png", "--contact-sheet out/a.png", "would overwrite the file of --image"},
    {"ln -s .. out/up", "--contact-sheet out/up/in.png", "would overwrite the file of --image"},
    {"true", "--frames-dir out --report out/" FRAMES_LIST, "would overwrite or remove"},
    {"mkdir c && cp in.png c/1.png", "compare c c --side-by-side c/1.png", "would overwrite a frame of A"},
    {"mkdir c && ln -s ../in.png c/1.png", "compare b c --side-by-side in.png", "would overwrite a frame of B"},
};

TEST(no_link_leads_an_output_onto_an_input, .runs = COUNT(LINKS)) {
    enter_scratch();
    put_picture("in.png", 1);
    must_run("cp in.png copy && %s", LINKS[_i].link);
    const char *start = LINKS[_i].command[0] == '-' ? "generate " SHORT_JOB " --image in.png 0 1 0 " : "";
    assert_outcome(run_short((Shortage){0}, text("%s%s", start, LINKS[_i].command)), 2, LINKS[_i].words);
    must_run("cmp in.png copy");
}

// ---- An output that cannot take its name

// No file can be renamed onto a folder.
static bool block_the_target(const Ltx2Progress *progress, void *path) {
    if (strcmp(progress->stage, "encode") == 0)
        mkdir(path, 0777);
    return true;
}

static const char *const NAMES[] = {"a.wav",  "a.png",  "a.safetensors",          "a.jsonl",
                                    "a.json", "t.json", "frames/frame_00000.png", "a.mp4"};

TEST(finished_work_is_kept_and_the_other_outputs_arrive, .runs = COUNT(NAMES) - !HAVE_FFMPEG) {
    ck_assert_int_eq(chdir(scratch_path("")), 0);
    Ltx2Job job = tiny_library_job();
    job.model = "synthetic:19b-tiny";
    job.num_frames = 1;
    const char **paths[] = {&job.wav, &job.contact_sheet, &job.dump, &job.dump_ops, &job.report, &job.trace};
    for (int i = 0; i < COUNT(paths); i++)
        *paths[i] = paths[i] != &job.dump_ops || i == _i ? NAMES[i] : NULL; // which is slow
    job.frames_dir = "frames";
    job.output_path = HAVE_FFMPEG ? "a.mp4" : NULL;
    job.on_progress = block_the_target;
    job.context = (void *)NAMES[_i];
    ck_assert_int_eq(setenv("TMPDIR", ".", 1), 0); // for those that are begun only after the block
    write_string(text("kept-1-%s", basename(NAMES[_i])), "earlier");
    Ltx2Error error;
    ck_assert_int_eq(ltx2_generate(&job, NULL, &error), LTX2_FAILED);

    bool is_frame = strchr(NAMES[_i], '/');
    const char *kept = is_frame ? "frames/kept-1-frames" : text("kept-2-%s", NAMES[_i]);
    ck_assert_msg(strstr(error.message, NAMES[_i]) && strstr(error.message, kept), "%s", error.message);
    assert_file_holds(text("kept-1-%s", basename(NAMES[_i])), "earlier");
    for (int i = 0; i < COUNT(NAMES) - !HAVE_FFMPEG; i++) {
        const char *place = i != _i ? NAMES[i] : is_frame ? text("%s/frame_00000.png", kept) : kept;
        struct stat status;
        bool is_there = stat(place, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 100;
        ck_assert_msg(is_there || (i != _i && strstr(place, ".jsonl")), "%s is lost", place);
    }
    must_run("! find . -name '*.part' | grep .");
}

static bool remove_the_folder(const Ltx2Progress *progress, void *context) {
    if (strcmp(progress->stage, "text") == 0)
        rmdir("gone");
    return true;
}

TEST(a_folder_that_goes_away_during_the_sampling_loses_nothing) {
    enter_scratch();
    ck_assert_int_eq(mkdir("gone", 0777), 0);
    Ltx2Job job = tiny_library_job();
    job.num_frames = 1;
    job.wav = "gone/a.wav";
    job.frames_dir = "gone/frames";
    job.on_progress = remove_the_folder;
    Ltx2Error error;
    ck_assert_int_eq(ltx2_generate(&job, NULL, &error), LTX2_FAILED);
    assert_outcome((Outcome){1, error.message}, 1, "its folder does not exist|/out/kept-1-a.wav|/out/kept-1-frames");
    ck_assert(file_exists("out/kept-1-a.wav") && file_exists("out/kept-1-frames/frame_00000.png"));
}

// Descriptor 9 is a pipe that nobody reads. Every command also writes the file out/x.
static const struct {
    const char *command, *words, *kept;
} STREAMS[] = {
    {GENERATE " --wav out/x --report /dev/full", "cannot write /dev/full: No space left", "full"},
    {GENERATE " --wav out/x --report /dev/stdout >&9", "cannot write /dev/stdout: Broken pipe", "stdout"},
    {GENERATE " --wav out/x --contact-sheet /dev/full", "cannot write /dev/full: No space left", "full"},
    {GENERATE " --report out/x --dump /dev/full", "cannot write /dev/full: No space left", "full"},
    {"compare a b --page out/x --report /dev/full", "cannot write /dev/full: No space left", "full"},
};

TEST(a_stream_that_refuses_its_output_loses_nothing, .runs = COUNT(STREAMS)) {
    enter_scratch();
    int ends[2];
    ck_assert(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], 9) == 9);
    write_string("out/x", "old");
    const char *kept = text("out/kept-1-%s", STREAMS[_i].kept);
    assert_outcome(run_short((Shortage){0}, STREAMS[_i].command), 1, text("%s|kept as /|%s", STREAMS[_i].words, kept));
    ck_assert(size_of("out/x") > 100 && size_of(kept) > 100);
    ck_assert_int_eq(count_entries("out"), 2);
}

// The MP4's writer opens its file again at the end. A cancelled clip must leave nothing in the renamed folder.
TEST(files_follow_a_folder_that_is_renamed_while_they_are_written, .runs = 2, .unless = missing_file("/proc/self/fd")) {
    ck_assert(chdir(scratch_path("")) == 0 && mkdir("old", 0777) == 0);
    ClipPaths paths = {HAVE_FFMPEG ? "old/a.mp4" : NULL, "old/a.wav", "old/frames", "old/a.png"};
    ClipFormat format = {2, 16, 16, 24, .prompt = ""};
    static const float silence[2000];
    Error error = {0};
    ClipWriter *writer = clip_begin(&paths, &format, &(Sound){silence, 1000, 24000}, &error);
    ck_assert_int_eq(rename("old", "new"), 0);
    add_noise_frames(writer, &format, 2, &error);
    if (_i)
        cancel(&error);
    clip_end(writer, &error);
    ck_assert_int_eq(error.status, _i ? STATUS_CANCELLED : STATUS_MISPLACED);
    const char *kept[] = {"new/kept-1-a.wav", "new/kept-1-a.png", "new/frames/kept-1-frames", "new/kept-1-a.mp4"};
    for (int i = 0; i < COUNT(kept) - !HAVE_FFMPEG && !_i; i++)
        ck_assert_msg(strstr(error.message, kept[i]) && file_exists(kept[i]), "%s", error.message);
    must_run("! find . -name '*.part' | grep .");
}

static const char *missing_mounts(void) {
    return system("unshare --map-root-user --mount true 2>/dev/null") == 0 ? NULL : "the right to mount a file";
}

TEST(a_mounted_file_is_refused_before_the_work, .unless = missing_mounts()) {
    const char *path = scratch_path("a.wav");
    write_string(path, "old");
    Outcome outcome = run_command("unshare --map-root-user --mount sh -c \"mount --bind '%s' '%s' && "
                                  "'%s' generate " SHORT_JOB " --wav '%s'\"",
                                  path, path, program_path(), path);
    assert_outcome(outcome, 2, "a.wav: the file itself is mounted there. Mount the folder");
}

// ---- Names

static const struct {
    const char *command, *remedy;
} MISNAMED[] = {
    {GENERATE " --wav out/a.mp3", "this output is WAV. End its name in .wav"},
    {GENERATE " --contact-sheet out/a.jpg", "in .png"},
    {GENERATE " --frames-dir out/a.gif", "this output is a folder"},
    {GENERATE " --report out/a.csv", "in .json"},
    {GENERATE " --trace out/a.html", "in .json"},
    {GENERATE " --dump out/a.npz", "in .safetensors"},
    {GENERATE " --dump-ops out/a.safetensors", "in .jsonl"},
    {GENERATE " --wav link.wav", "b/frame_00000.png is named as a .png file"},
    {"ladder " SHORT_JOB " --report out/a.md", "in .json"},
    {"ladder " SHORT_JOB " --markdown out/a.pdf", "in .md"},
    {"ladder " SHORT_JOB " --chart out/a.png", "in .svg"},
    {"ladder " SHORT_JOB " --comparisons out/a.html", "this output is a folder"},
    {"compare a b --report out/a.yaml", "in .json"},
    {"compare a b --side-by-side out/a.mp4", "in .png"},
    {"compare a b --page out/a.md", "in .html"},
    {CALIBRATION " --report out/a.toml", "in .json"},
    {"conformance --device cpu --report out/a.xml", "in .json"},
#if HAVE_FFMPEG
    {GENERATE " --output-path out/a.webm", "a.webm is named as a .webm file, and this output is MP4|in .mp4"},
    {GENERATE " --output-path out/a.GIF", "in .mp4"},
#endif
};

TEST(a_name_that_promises_another_format_is_refused, .runs = COUNT(MISNAMED)) {
    enter_scratch();
    ck_assert_int_eq(symlink("b/frame_00000.png", "link.wav"), 0);
    assert_outcome(run_short((Shortage){0}, MISNAMED[_i].command), 2, MISNAMED[_i].remedy);
    ck_assert_int_eq(count_entries("out"), 0);
}

TEST(a_name_that_is_true_or_promises_nothing_is_taken) {
    static const char *const FOR_MP4[] = {"a.MP4", "a.m4v",   "a.gif.mp4", "clip",        "x.gif/clip",    ".gif",
                                          "a.",    "cfg-3.5", "a.mp4.tmp", "/dev/stdout", "tmp.x7Gq2LmZ0a"};
    Error error = {0};
    for (int i = 0; i < COUNT(FOR_MP4); i++)
        output_check_name(FOR_MP4[i], AS_MP4, &error);
    output_check_name("good.ops", AS_JSON_LINES, &error);
    output_check_name("run.report", AS_JSON, &error);
    output_check_name("frames.v2", AS_FOLDER, &error);
    ASSERT_OK(&error);
}

// ---- What can be known at the start

// The stand-in disk only says that it is short of room, so nothing but a check at the start can stop these.
TEST(outputs_of_known_size_must_fit_together, .unless = MISSING_OWN_ALLOCATOR) {
    const char *outputs = " --wav out/w --dump out/d";
    enter_scratch();
    assert_outcome(run_short((Shortage){0}, text(GENERATE "%s", outputs)), 0, "");
    int64_t wav = size_of("out/w"), dump = size_of("out/d"), header;
    memcpy(&header, read_text("out/d"), sizeof header);
    int64_t needed = wav + dump - 8 - header;
    age_outputs();
    const struct {
        const char *command;
        int64_t free;
        int status;
    } cases[] = {{GENERATE, wav - 1, 1},
                 {GENERATE, needed - 1, 1},
                 {"ladder " SHORT_JOB " --chapters 1-8", needed - 1, 1},
                 {GENERATE, needed, 0}};
    for (int i = 0; i < COUNT(cases); i++) {
        assert_file_holds("out/w", "old");
        Shortage shortage = {.setting = text("SHORTAGE_HASTE=1 SHORTAGE_FREE=%lld", (long long)cases[i].free)};
        Outcome outcome = run_short(shortage, text("%s%s", cases[i].command, outputs));
        assert_outcome(outcome, cases[i].status,
                       cases[i].status ? text("/out/%s: No space left|needs at least", i ? "d" : "w") : "");
        ck_assert_int_eq(strstr(outcome.output, "progress: text") != NULL, cases[i].status == 0);
    }
}

// The pocket model's vocoder can be set to make five times 16 kHz, which AAC does not have, by a shorter hop.
TEST(an_encoder_that_will_not_open_is_found_before_the_work, .unless = either(MISSING_FFMPEG, MISSING_OWN_ALLOCATOR)) {
    enter_scratch();
    must_run("LC_ALL=C sed '1s/48000/80000/; 1s/: 80,/: 48,/' pocket/weights/*audio-vae* >audio");
    Outcome outcome = run_short((Shortage){.setting = "SHORTAGE_HASTE=1"},
                                "generate --model pocket --audio-vae-path audio --prompt 'a red ball' --device cpu "
                                "--output-path out/a.mp4");
    assert_outcome(outcome, 2, "AAC has no rate of 80000 Hz|--wav");
    ck_assert_ptr_null(strstr(outcome.output, "progress: text"));

    Error error = {0};
    ck_assert(
        !clip_check_encoders(&(ClipPaths){.mp4 = "a"}, &(ClipFormat){1, 64, 20000, .frame_rate = 24}, 48000, &error));
    ck_assert_ptr_nonnull(strstr(error.message, "H.264 at this size"));
}
