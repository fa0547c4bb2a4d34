// The trained pocket model, through the whole program: does a clip show what its prompt asks for, and sound like it?
// `make test` tries a few prompts. `make test-full` also prints the table in pocket/README.md.
#include <math.h>
#include <stdio.h>

#include "oracle.h"
#include "pocket_scorer.h"
#include "program.h"
#include "runtime/numbers.h"

#define POCKET_JOB "--model pocket/weights --num-frames 25 --frame-rate 24"
#define SYNC_LIMIT 0.060 // seconds between a bounce and its blip

enum { SMALL = 128, LARGE = 320, KINDS = NO_COLOUR * NO_FIGURE * NO_MOTION };

typedef struct {
    Colour colour;
    Figure figure;
    Motion motion;
} Kind;

typedef struct {
    Seen seen;
    Heard heard;
} Verdict;

static const char *prompt_for(Kind kind, int wording) {
    static const char *const COLOUR_WORDS[] = {"red", "green", "blue", "yellow"};
    static const char *const FIGURE_WORDS[][2] = {{"ball", "circle"}, {"square", "box"}, {"triangle", "pyramid"}};
    static const char *const MOTION_WORDS[][2] = {{"sliding left", "glides to the left"},
                                                  {"sliding right", "moves to the right"},
                                                  {"rising", "floats up"},
                                                  {"bouncing", "falls and bounces"}};
    return text(wording ? "The %s %s %s." : "a %s %s %s", COLOUR_WORDS[kind.colour], FIGURE_WORDS[kind.figure][wording],
                MOTION_WORDS[kind.motion][wording]);
}

static Verdict judge(const char *prompt, int side, int seed, const char *flags) {
    const char *path = scratch_path("dump.safetensors");
    Outcome outcome = run_generate(POCKET_JOB " --prompt '%s' --width %d --height %d --seed %d --dump '%s' %s", prompt,
                                   side, side, seed, path, flags);
    assert_outcome(outcome, 0, "");

    Safetensors dump = open_tensors(path);
    const StoredTensor *frames = safetensors_find(&dump, "out.frames"); // read in place: a large clip is 30 MB
    ck_assert(frames && strcmp(frames->type, "F32") == 0);
    ck_assert(same_shape(frames->shape, SHAPE(POCKET_FRAMES, side, side, 3)));
    Values sound = stored_values(&dump, "out.waveform");
    Verdict verdict = {watch_clip(frames->data, side), hear_clip(sound.values, sound.count / 2)};
    safetensors_close(&dump);
    return verdict;
}

static double sync_error(Verdict verdict) {
    return fabs(verdict.heard.peak - verdict.seen.impact);
}

static const Kind FEW[] = {{RED, BALL, BOUNCE}, {GREEN, SQUARE, RIGHT}, {BLUE, TRIANGLE, LEFT}, {YELLOW, BALL, RISE}};

TEST(a_clip_follows_its_prompt, .runs = COUNT(FEW)) {
    Kind kind = FEW[_i];
    Verdict verdict = judge(prompt_for(kind, _i / 2), SMALL, _i, _i % 2 ? "--decoder conv" : "");
    ck_assert_int_eq(verdict.seen.colour, kind.colour);
    ck_assert_int_eq(verdict.seen.figure, kind.figure);
    ck_assert_int_eq(verdict.seen.motion, kind.motion);
    ck_assert_int_eq(verdict.heard.pitch, kind.colour);
    ck_assert_int_eq(verdict.heard.motion, kind.motion);
    if (kind.motion == BOUNCE)
        ck_assert_double_le(sync_error(verdict), SYNC_LIMIT);
}

TEST(random_weights_score_nothing) {
    Verdict verdict = judge(prompt_for(FEW[0], 0), 64, 0, "--model synthetic:tiny");
    ck_assert(verdict.seen.colour == NO_COLOUR && verdict.seen.figure == NO_FIGURE && verdict.seen.motion == NO_MOTION);
    ck_assert(verdict.heard.pitch == NO_COLOUR && verdict.heard.motion == NO_MOTION);
}

static const char *put_green_square(Point centre) {
    static const uint8_t GREEN_RGB[] = {41, 204, 66}, DARK_RGB[] = {20, 23, 33};
    static uint8_t rgb[SMALL][SMALL][3];
    for (int y = 0; y < SMALL; y++)
        for (int x = 0; x < SMALL; x++) {
            bool inside = fmax(fabs(x + 0.5 - centre.x * SMALL), fabs(y + 0.5 - centre.y * SMALL)) < SMALL / 8.0;
            memcpy(rgb[y][x], inside ? GREEN_RGB : DARK_RGB, 3);
        }
    return put_image("square.png", &rgb[0][0][0], SMALL, SMALL);
}

// The prompt leaves the square's height open. A first frame or a guide settles it, high or low, under the same seed.
TEST(an_image_steers_the_clip, .runs = 4) {
    int frame = _i < 2 ? 0 : POCKET_FRAMES / 2;
    Point centre = {frame == 0 ? 0.25 : 0.5, _i % 2 ? 0.7 : 0.3};
    const char *image = text("--image '%s' %d 1 0", put_green_square(centre), frame);
    Seen seen = judge(prompt_for(FEW[1], 0), SMALL, 0, image).seen;
    ck_assert_int_eq(seen.motion, RIGHT);
    ck_assert_double_eq_tol(seen.path[POCKET_FRAMES - 1].y, centre.y, 0.06);
}

TEST(the_lossless_chapters_agree, .slow = true) {
    const char *output = must_run("'%s' ladder " POCKET_JOB " --width 128 --height 128 --prompt '%s' --image "
                                  "pocket/guide.png 12 1 0 --guide-attention 0.7 --chapters 1-8 --gate-only",
                                  program_path(), prompt_for(FEW[1], 0));
    ck_assert_msg(strstr(output, "identical"), "%s", output);
}

// A row of the table: every kind of scene once, each with a seed of its own.
static void score_every_kind(int side, const char *decoder, int row) {
    int colours = 0, figures = 0, motions = 0, sounds = 0;
    double worst_sync = 0, overlap = 0;
    for (int i = 0; i < KINDS; i++) {
        Kind kind = {i / NO_MOTION % NO_COLOUR, i / NO_MOTION / NO_COLOUR, i % NO_MOTION};
        const char *prompt = prompt_for(kind, (int)(kind.colour + kind.figure + row) % 2);
        Verdict verdict = judge(prompt, side, 1000 * (row + 1) + i, text("--decoder %s", decoder));
        colours += verdict.seen.colour == kind.colour;
        figures += verdict.seen.figure == kind.figure;
        motions += verdict.seen.motion == kind.motion;
        sounds += verdict.heard.pitch == kind.colour && verdict.heard.motion == kind.motion;
        worst_sync = fmax(worst_sync, kind.motion == BOUNCE ? sync_error(verdict) : 0);
        overlap += verdict.seen.worst_overlap / KINDS;
    }
    printf("| %dx%d | %s | %d | %d | %d | %d | %.0f ms | %.3f |\n", side, side, decoder, colours, figures, motions,
           sounds, 1000 * worst_sync, overlap);
    fflush(stdout);
    ck_assert_int_ge(100 * smaller(smaller(colours, figures), smaller(motions, sounds)), 95L * KINDS);
    ck_assert_double_le(worst_sync, SYNC_LIMIT);
}

TEST(small_clips_score, .runs = 2, .slow = true) {
    score_every_kind(SMALL, _i ? "conv" : "diffusion", _i);
}

TEST(large_clips_score, .runs = 2, .slow = true) {
    score_every_kind(LARGE, _i ? "conv" : "diffusion", 2 + _i);
}
