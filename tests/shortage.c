#include "shortage.h"

#include <ftw.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "media/writers.h"
#include "runtime/numbers.h"
#include "weights/safetensors.h"

static const char *program, *library; // found before the current folder changes

static void put_runs(void) {
    enum { FRAMES = 2, SIDE = 96, VALUES = SIDE * SIDE * 3, SAMPLES = 2000 };
    static float frames[FRAMES + 1][VALUES];
    Random random = {1};
    for (int frame = 0; frame <= FRAMES; frame++)
        for (int i = 0; i < VALUES; i++)
            frames[frame][i] = (random_float(&random) + 1) / 2;
    Error error = {0};
    const StoredTensor tensors[] = {
        {"out.frames", "F32", SHAPE(FRAMES, SIDE, SIDE, 3), frames, FRAMES * sizeof *frames},
        {"out.waveform", "F32", SHAPE(2, SAMPLES), frames, 2 * sizeof(float[SAMPLES])}};
    safetensors_write("a", tensors, COUNT(tensors), NULL, &error);
    ClipWriter *writer =
        clip_begin(&(ClipPaths){.wav = "b.wav", .frames_folder = "b"},
                   &(ClipFormat){FRAMES, SIDE, SIDE, .frame_rate = 24}, &(Sound){frames[1], SAMPLES, 24000}, &error);
    for (int frame = 1; frame <= FRAMES; frame++)
        clip_add_frame(writer, frames[frame], NULL, &error);
    clip_end(writer, &error);
    ASSERT_OK(&error);
}

void enter_scratch(void) {
    const char *root = lasting(realpath(".", NULL));
    program = built_path("ltx2");
    library = built_path("libshortage.so");
    ck_assert(chdir(scratch_path("")) == 0 && symlink(text("%s/pocket", root), "pocket") == 0);
    ck_assert(mkdir("out", 0777) == 0 && setenv("TMPDIR", "out", 1) == 0); // so that those temporaries show too
    put_runs();
}

// Through a pipe, which a limit on files does not reach.
Outcome run_short(Shortage shortage, const char *command) {
    static char output[1 << 15];
    int ends[2], status;
    ck_assert_int_eq(pipe(ends), 0);
    if (fork() == 0) {
        if (shortage.has_limit)
            setrlimit(shortage.resource, &(struct rlimit){shortage.limit, shortage.limit});
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        const char *loading = shortage.setting ? text("LD_PRELOAD='%s' %s", library, shortage.setting) : "";
        execl("/bin/sh", "sh", "-c", text("%s exec '%s' %s", loading, program, command), NULL);
        _exit(127);
    }
    close(ends[1]);
    FILE *reading = fdopen(ends[0], "r");
    output[fread(output, 1, sizeof output - 1, reading)] = '\0';
    fclose(reading);
    ck_assert_int_gt(wait(&status), 0);
    return (Outcome){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output};
}

// ---- The outputs

static uint64_t hash_so_far;
static const char *left_out;

static uint64_t hash_of(uint64_t hash, const char *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        hash = bytes[i] && strchr(left_out, bytes[i]) ? hash : scramble(hash + (uint8_t)bytes[i]);
    return hash;
}

static int hash_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    int64_t bytes = 0;
    char *contents = kind == FTW_F ? read_file(path, &bytes) : NULL;
    hash_so_far += hash_of(hash_of(0, path, (int64_t)strlen(path)), contents, bytes);
    free(contents);
    return 0;
}

uint64_t hash_outputs(bool with_digits) {
    hash_so_far = 0;
    left_out = with_digits ? "" : "0123456789.e+- ";
    ck_assert_int_eq(nftw("out", hash_entry, 8, FTW_PHYS), 0);
    return hash_so_far;
}

static int age_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    if (kind == FTW_F)
        write_string(path, "old");
    return 0;
}

void age_outputs(void) {
    ck_assert_int_eq(nftw("out", age_entry, 8, FTW_PHYS), 0);
    const char *relist = "sh -c 'sha256sum frame_* >" FRAMES_LIST "'"; // or the frames would count as the user's
    must_run("PATH=/usr/bin:/bin find out -name " FRAMES_LIST " -execdir %s ';'", relist);
}
