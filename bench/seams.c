// make bench-seams: the part of a block that chapter 5 or 7 changes, alone and at the released widths. In a whole clip
// on a CPU it is a few percent, which the ladder can lose in the noise.
#include <stdio.h>

#include "bench/ladder/statistics.h"
#include "model/video_vae.h"
#include "pipelines/chapter.h"
#include "runtime/counters.h"

enum { ROUNDS = 15 };

static Tensor noise_in(Stream *stream, Grid grid, int64_t columns) {
    Tensor out = new_volume(stream, BF16, grid, columns);
    LAUNCH(stream, NOISE, noise, {out, .key = (uint64_t)columns});
    return out;
}

// All but the matrix products and the attention of one block of the diffusion decoder's last stage.
static double time_decoder_block(Stream *stream, const Seams *seams) {
    const DecoderSeam *seam = &seams->decoder;
    Grid grid = grid_of(4, 64, 128);
    Tensor x = noise_in(stream, grid, 256), row = filled(stream, BF16, 1, 256, 0.5f), copies[4], gates[2];
    for (int i = 0; i < 4; i++)
        copies[i] = copy_as(stream, BF16, x);
    for (int i = 0; i < 2; i++)
        gates[i] = fill(stream, new_volume(stream, BF16, grid, 1024), 0.5f);
    HeadRotation keys = {columns_of(row, 0, 64), 1, filled(stream, F32, 138, 64, 0.5f), grid_of(8, 12, 12),
                         .margin = 5};
    HeadRotation queries = {keys.weight, 0.125f, keys.table, keys.pairs, .origin.width = 5};
    PixelNorm norm = {row, row, row, .epsilon = NORM_EPSILON};
    Sum sum = {.x = x};

    double start = seconds_now();
    seam->add(stream, &sum, copies[0]);
    seam->add(stream, &sum, copies[1]);
    Tensor h = seam->normalise(stream, &sum, norm);
    seam->norm_rotate(stream, h, queries);
    seam->norm_rotate(stream, h, keys);
    seam->pad_values(stream, copies[2], keys.margin);
    seam->add(stream, &sum, copies[3]);
    seam->normalise(stream, &sum, norm);
    seam->swiglu(stream, gates[0], gates[1]);
    return seconds_now() - start;
}

// The same for the video tower's self-attention sublayer.
static double time_sublayer(Stream *stream, const Seams *seams) {
    enum { TOKENS = 4096, CHANNELS = 4096, HEADS = 32 };
    Tensor x = noise_in(stream, grid_of(TOKENS, 1, 1), CHANNELS);
    PerToken by_timestep = {noise_in(stream, grid_of(2, 1, 1), CHANNELS), filled(stream, I32, TOKENS, 1, 1)}, by[3];

    double start = seconds_now();
    for (int i = 0; i < 3; i++)
        by[i] = seams->modulation.spread(stream, by_timestep);
    Tensor h = seams->modulation.modulate(stream, (NormOp){.x = x, .epsilon = NORM_EPSILON}, by[0], by[1]), split[3];
    for (int i = 0; i < 3; i++)
        split[i] = seams->heads.split(stream, h, HEADS);
    seams->modulation.add_gated(stream, x, seams->heads.merge(stream, split[0], HEADS), by[2]);
    return seconds_now() - start;
}

// The first round is not timed.
static void compare(Stream *stream, const char *before, const char *after, double (*time)(Stream *, const Seams *)) {
    const char *names[2] = {before, after};
    double seconds[2][1 + ROUNDS];
    for (int turn = 0; turn < 2 * (1 + ROUNDS); turn++) {
        Recipe recipe = recipe_for(find_chapter(names[turn % 2], stream->error), NULL, NULL, stream->error);
        Scope scope = begin_scope(stream);
        seconds[turn % 2][turn / 2] = time(stream, &recipe.seams);
        end_scope(stream, scope);
    }
    for (int i = 0; i < 2; i++) {
        Spread spread = spread_of(seconds[i] + 1, ROUNDS);
        printf("%-16s %6.1f ms ±%2.0f%%  %s\n", names[i], 1000 * spread.median,
               50 * (spread.most - spread.least) / spread.median,
               i ? verdict_name(judge(seconds[0] + 1, seconds[1] + 1, ROUNDS)) : "");
    }
}

int main(void) {
    Error error = {0};
    Counters counters = {0};
    Device *cpu = cpu_open(1, NULL, &error);
    if (cpu) {
        Stream stream = stream_open(cpu, BF16, 1 << 30, &counters, &error);
        printf("One thread, bf16: medians of %d interleaved rounds, ± half their range\n", ROUNDS);
        compare(&stream, "split-attention", "fused-decode", time_decoder_block);
        compare(&stream, "nvenc", "no-copies", time_sublayer);
        stream_close(&stream);
        cpu->close(cpu);
    }
    if (failed(&error))
        fprintf(stderr, "%s\n", error.message);
    return failed(&error);
}
