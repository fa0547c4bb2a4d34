#include "chapter_bench.h"

#include <math.h>
#include <stdlib.h>

#include "model/video_vae.h"

Recipe recipe_of(const char *chapter, const char *with) {
    Error error = {0};
    Recipe recipe = recipe_for(find_chapter(chapter, &error), (const char *[]){with, NULL}, NULL, &error);
    ASSERT_OK(&error);
    return recipe;
}

static Device *open_named(const char *name, uint64_t seed, Error *error) {
    if (strcmp(name, "cpu") == 0)
        return cpu_open(2, "auto", error);
    if (strcmp(name, "reference") == 0)
        return cpu_open(1, "reference", error);
    if (strcmp(name, "emu") == 0 || strcmp(name, "t4") == 0)
        return emu_open((EmuOptions){.capability = strcmp(name, "t4") == 0 ? 75 : 0, .seed = seed}, error);
    return strcmp(name, "dry") == 0 ? dry_open(error) : cuda_open(error);
}

Bench *bench_on(const char *device, Dtype precision, int64_t bytes, uint64_t seed) {
    Bench *bench = malloc(sizeof *bench);
    *bench = (Bench){.eager = recipe_of("eager", NULL), .random = {seed}};
    Device *opened = open_named(device, seed, &bench->error);
    ASSERT_OK(&bench->error);
    bench->stream = stream_open(opened, precision, bytes, &bench->counters, &bench->error);
    return bench;
}

Bench *open_bench(int run, const char *chapter) {
    static const char *const DEVICES[] = {"cpu", "reference", "emu", "t4", "cuda"};
    Bench *bench = bench_on(DEVICES[run / 2], run % 2 ? BF16 : F32, 1 << 25, (uint64_t)run);
    bench->changed = recipe_of("eager", chapter);
    return bench;
}

void close_bench(Bench *bench) {
    ASSERT_OK(&bench->error);
    stream_close(&bench->stream);
    bench->stream.device->close(bench->stream.device);
    free(bench);
}

void close_expecting(Bench *bench, const char *refusal) {
    if (refusal) {
        assert_refused(&bench->error, refusal);
        bench->error = (Error){0};
    }
    close_bench(bench);
}

Tensor noise_of(Bench *bench, int64_t rows, int64_t columns) {
    Tensor out = new_tensor(&bench->stream, bench->stream.precision, rows, columns);
    bench->random.state = scramble(bench->random.state);
    LAUNCH(&bench->stream, NOISE, noise, {out, .key = bench->random.state});
    return out;
}

void assert_identical(Bench *bench, Tensor a, Tensor b, const char *what) {
    Scope scope = begin_scope(&bench->stream);
    const float *first = download(&bench->stream, a), *second = download(&bench->stream, b);
    ASSERT_OK(&bench->error);
    ck_assert(a.rows == b.rows && a.columns == b.columns && a.data != b.data);
    for (int64_t i = 0; i < a.rows * a.columns; i++)
        if (first[i] != second[i] || signbit(first[i]) != signbit(second[i]))
            ck_abort_msg("%s on %s: [%d][%d] is %a and %a", what, bench->stream.device->name, (int)(i / a.columns),
                         (int)(i % a.columns), first[i], second[i]);
    end_scope(&bench->stream, scope);
}

typedef struct {
    FrameSink sink;
    Stream *stream;
    Tensor clip;
    int64_t frames;
} Collector;

static void collect(FrameSink *sink, Tensor frame) {
    Collector *collector = (Collector *)sink;
    ck_assert_int_lt(collector->frames, collector->clip.grid.frames);
    copy_into(collector->stream, frames_of(collector->clip, collector->frames++, 1), frame);
}

Tensor decode_clip(Stream *stream, const Recipe *recipe, Decoding how) {
    Tensor clip = fill(stream, new_volume(stream, F32, clip_grid(how.latent.grid), COLOURS), NAN);
    Collector collector = {{.take = collect}, stream, .clip = clip};
    how.stream = stream;
    how.seams = &recipe->seams;
    how.sink = &collector.sink;
    recipe->decode(&how);
    return clip;
}
