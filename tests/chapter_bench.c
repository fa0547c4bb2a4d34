#include "chapter_bench.h"

#include <math.h>

#include "gpu.h"
#include "pipelines/chapter.h"

typedef enum { CPU, REFERENCE, EMU, EMULATED_T4, CUDA } Place;

void add_bench_test(Suite *suite, const TTest *test) {
    add_test(suite, test, 2 * (CUDA + !missing_gpu()));
    if (missing_gpu()) // so that the card's two runs are counted as skipped
        add_test_unless(missing_gpu(), suite, test, 2);
}

static Device *open_place(Place place, Error *error) {
    switch (place) {
    case CPU: return cpu_open(2, "auto", error);
    case REFERENCE: return cpu_open(1, "reference", error);
    case EMU: return emu_open((EmuOptions){0}, error);
    case EMULATED_T4: return emu_open((EmuOptions){.capability = 75}, error);
    default: return cuda_open(error);
    }
}

Bench *open_bench(int run, const char *chapter) {
    static Bench bench;
    Error *error = &bench.error;
    bench = (Bench){.random = {(uint64_t)run}};
    bench.eager = recipe_for(find_chapter("eager", error), NULL, NULL, error);
    bench.changed = recipe_for(find_chapter("eager", error), (const char *[]){chapter, NULL}, NULL, error);
    bench.stream =
        stream_open(open_place((Place)(run / 2), error), run % 2 ? BF16 : F32, 1 << 25, &bench.counters, error);
    ASSERT_OK(error);
    return &bench;
}

void close_bench(Bench *bench) {
    ASSERT_OK(&bench->error);
    stream_close(&bench->stream);
    bench->stream.device->close(bench->stream.device);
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
