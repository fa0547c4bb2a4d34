// Checkpoints that look whole and are not: half downloaded, changed during the run, or holding an infinity.
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "media.h"
#include "model_files.h"
#include "runtime/numbers.h"
#include "shortage.h"
#include "weights/safetensors.h"

// ---- Zeros

enum { TENSORS = 6, ROWS = 600, ROW = 2000, TENSOR = ROWS * ROW, DATA = TENSORS * TENSOR, BLOCK = 4096 };

// Writes a file whose data is zeros from one byte up to another, and checks it. With `holes`, every block of zeros is
// left unwritten, as by a downloader or by a disk that compresses.
static Error check_with_zeros(int64_t start, int64_t end, bool holes) {
    static char data[DATA];
    static const char EMPTY[BLOCK];
    memset(data, 1, DATA);
    memset(data + start, 0, (size_t)(end - start));
    StoredTensor tensors[TENSORS];
    for (int64_t i = 0; i < TENSORS; i++)
        tensors[i] = (StoredTensor){text("w%d", (int)i), "BF16", SHAPE(ROWS, ROW / 2), data + i * TENSOR, TENSOR};
    Error error = {0};
    const char *path = scratch_path("weights");
    ck_assert(safetensors_write(path, tensors, TENSORS, NULL, &error));
    int64_t size;
    char *bytes = read_file(path, &size);
    int copy = open(path, O_WRONLY | O_TRUNC);
    for (int64_t at = 0; at < size; at += BLOCK)
        if (!holes || memcmp(bytes + at, EMPTY, (size_t)smaller(BLOCK, size - at)) != 0)
            ck_assert_int_gt(pwrite(copy, bytes + at, (size_t)smaller(BLOCK, size - at), at), 0);
    ck_assert(ftruncate(copy, size) == 0 && close(copy) == 0);
    free(bytes);

    Safetensors file;
    ck_assert(safetensors_open_shards(&file, (char *[]){(char *)path}, 1, &error) && watch_file(&file, &error));
    check_downloaded(&file, &error);
    safetensors_close(&file);
    return error;
}

static const struct {
    int64_t start, end;
    bool is_missing;
} ZEROS[] = {{0, DATA, true},                                        // only the header came
             {DATA - 1500, DATA, true},                              // all but the last bytes did
             {2 * TENSOR, DATA, true},                               // it stopped just at a tensor's end
             {TENSOR + 100, TENSOR + 100 + BLOCK + (1 << 20), true}, // one of several connections failed
             {0, 0, false},
             {DATA - TENSOR, DATA, false},            // a LoRA's last layer was not trained
             {TENSOR, 4 * TENSOR, false},             // some layers were taken out
             {TENSOR - 2, 2 * TENSOR, false},         // and the value before them happens to be 0
             {DATA - 100 * ROW, DATA, false},         // a table is padded with rows
             {TENSOR + 100, TENSOR + 100000, false}}; // a matrix is sparse

TEST(missing_bytes_are_told_from_a_models_own_zeros, .runs = COUNT(ZEROS)) {
    Error error = check_with_zeros(ZEROS[_i].start, ZEROS[_i].end, true);
    if (ZEROS[_i].is_missing)
        assert_refused(&error, "weights was not fully downloaded");
    else
        ASSERT_OK(&error);
}

// A copy of such a file has real zeros in place of the hole.
TEST(a_download_may_stop_anywhere) {
    Random random = {14};
    for (int round = 0; round < 6; round++) {
        Error error = check_with_zeros(random_between(&random, 0, DATA - BLOCK), DATA, round % 2);
        assert_refused(&error, "Let the download finish");
    }
}

// ---- Whole jobs, on a copy of the pocket model. It has many zeros of its own, which the copy stores as holes

#define POCKET_JOB                                                                                                     \
    "generate --model model --prompt 'a red ball' --width 64 --height 64 --num-frames 1 --threads 2 --wav out/w"

static void copy_pocket(void) {
    enter_scratch();
    must_run("mkdir model && cp --sparse=always pocket/weights/* model && chmod u+w model/*");
}

static const char *part_path(const char *pattern) {
    return must_run("printf %%s model/*%s*", pattern);
}

static const char *const PARTS_NAMED[] = {"transformer", "audio-vae", "upscaler", "video-vae-bf16"};

TEST(a_missing_tail_is_refused_unless_nothing_is_computed, .runs = COUNT(PARTS_NAMED)) {
    copy_pocket();
    const char *path = part_path(PARTS_NAMED[_i]);
    struct stat whole;
    ck_assert(stat(path, &whole) == 0 && truncate(path, whole.st_size * 4 / 5) == 0 &&
              truncate(path, whole.st_size) == 0);
    assert_outcome(run_short((Shortage){0}, POCKET_JOB " --device cpu"), 2, text("%s was not fully downloaded", path));
    assert_outcome(run_short((Shortage){0}, POCKET_JOB " --device dry"), 0, "");
    assert_outcome(run_short((Shortage){0}, text("inspect %s", path)), 0, "");
}

typedef struct {
    const char *part, *stage, *command;
    bool harms;
} Change;

#define OVERWRITE "printf 12 | dd of=$f bs=1 seek=$(($(wc -c <$f) - 100)) conv=notrunc"

static const Change CHANGES[] = {
    {"transformer", "text", OVERWRITE, true},
    {"audio-vae", "text", "truncate -s 100 $f", true},
    {"video-vae-bf16", "decode", OVERWRITE, true},
    {"upscaler", "text", "mv $f moved && f=moved && " OVERWRITE, true},
    {"transformer", "text", "echo other >new && mv new $f", false},
    {"transformer", "decode", "truncate -s 100 $f", false}, // the job has finished with it
};

static bool make_change(const Ltx2Progress *progress, void *context) {
    Change *change = context;
    if (change->command && strcmp(progress->stage, change->stage) == 0) {
        must_run("f=%s && %s", change->part, change->command);
        change->command = NULL;
    }
    return true;
}

TEST(a_change_during_the_run_is_named_or_is_harmless, .runs = COUNT(CHANGES)) {
    copy_pocket();
    must_run("touch -d yesterday model/*"); // for a disk whose times are in whole seconds
    Ltx2Job job = tiny_library_job();
    job.model = "model";
    job.decoder = NULL;
    job.device = "cpu";
    job.num_frames = 1;
    job.wav = "out/w";
    Ltx2Report right, report;
    ck_assert(CHANGES[_i].harms || ltx2_generate(&job, &right, NULL) == LTX2_OK);

    Change change = CHANGES[_i];
    change.part = part_path(change.part);
    job.on_progress = make_change;
    job.context = &change;
    Ltx2Error error;
    ck_assert_int_eq(ltx2_generate(&job, &report, &error), change.harms ? LTX2_FAILED : LTX2_OK);
    ck_assert_ptr_null(change.command);
    ck_assert_int_eq(count_entries("out"), !change.harms);
    if (change.harms)
        ck_assert_msg(strstr(error.message, text("%s changed while", change.part)), "%s", error.message);
    else
        ck_assert_str_eq(report.frames_sha256, right.frames_sha256);
}

// The cut comes between the last check and the first read, while the dump of ops has a temporary file.
TEST(a_bus_error_names_its_file_and_leaves_nothing, .unless = MISSING_OWN_ALLOCATOR) {
    copy_pocket();
    const char *path = part_path("gemma");
    Outcome outcome =
        run_short((Shortage){.setting = text("SHORTAGE_CUT=%s", path)}, POCKET_JOB " --device cpu --dump-ops out/ops");
    assert_outcome(outcome, 1, text("%s was cut short while it was in use", path));
    remove("out/ops.failed");
    ck_assert_int_eq(count_entries("out"), 0);
}

// ---- Infinities, just before each function that would bound them

static const struct {
    const char *model, *file, *tensor, *flags, *stage;
} INFINITIES[] = {
    {"2.5", "video-vae", "decoder.conv_out.weight", "", "'decode'"},
    {"2.5", "video-vae", "decoder.conv_out.bias", "--chapter 1", "'decode'"},
    {"2.5", "video-vae-conv", "decoder.conv_out.conv.bias", "--decoder conv --chapter 6", "'decode'"},
    {"2.5", "audio-vae", "vocoder.vocoder.conv_post.weight", "", "'audio'"},
    {"2.5", "audio-vae", "vocoder.bwe_generator.conv_post.weight", "", "'audio'"},
    {"2.5", "transformer", "model.diffusion_model.transformer_blocks.0.attn1.to_gate_logits.bias", "", "'stage1'"},
    {"2.5", "duration-head", "duration_head.mlp_out.bias", "--auto-duration 0 0.1", "'text'"},
    {"2.0", "checkpoint", "vocoder.conv_post.bias", "", "'audio'"},
};

TEST(an_infinity_is_not_hidden, .runs = COUNT(INFINITIES), .unless = missing_reference()) {
    const char *folder = scratch_path("models"), *path = text("%s/%s.safetensors", folder, INFINITIES[_i].file);
    const char *original = reference_path(text("oracle/%s/models", INFINITIES[_i].model));
    must_run("cp -rL '%s' '%s' && chmod -R u+w '%s'", original, folder, folder);
    overwrite_weight(path, INFINITIES[_i].tensor, -INFINITY);
    const char *length = strstr(INFINITIES[_i].flags, "duration") ? "" : "--num-frames 1";
    assert_outcome(run_generate("--model '%s' --prompt x --width 64 --height 64 --device cpu --wav '%s' %s %s", folder,
                                scratch_path("a.wav"), length, INFINITIES[_i].flags),
                   1, text("%s|an infinity", INFINITIES[_i].stage));
}
