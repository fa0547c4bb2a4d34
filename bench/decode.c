// make bench-decode: chapter 8's tiles against chapter 9's whole frames, on the decoders alone. One thread is timed by
// its own CPU clock, so other programs disturb it little.
#include <stdio.h>
#include <time.h>

#include "bench/ladder/statistics.h"
#include "model/video_vae.h"
#include "pipelines/chapter.h"
#include "runtime/numbers.h"
#include "weights/synthetic.h"

enum { ROUNDS = 5 };

// The clip and the tiles of `make looks`.
static const Grid CLIP = {{25, 320, 320}};
static const Tiling TILES = {.size = {{16, 192, 192}}, .overlap = {{8, 64, 64}}};

static double thread_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void drop_frame(FrameSink *sink, Tensor frame) {
}

// The first round is not timed. Closes the VAE.
static void compare(Stream *stream, const char *name, Checkpoint *vae) {
    if (!vae)
        return;
    Scope scope = begin_scope(stream);
    Tensor latent = new_volume(stream, BF16, latent_grid(CLIP), vae_latent_channels(vae, stream->error));
    LAUNCH(stream, NOISE, noise, {latent, .key = 1});
    double seconds[2][1 + ROUNDS], flops[2];
    for (int turn = 0; turn < 2 * (1 + ROUNDS); turn++) {
        Recipe recipe = recipe_for(find_chapter(turn % 2 ? "9" : "8", stream->error), NULL, NULL, stream->error);
        stream->counters->flops = 0;
        double start = thread_seconds();
        recipe.decode(&(Decoding){stream, &recipe.seams, vae, latent, TILES, &(Noise){0},
                                  .sink = &(FrameSink){.take = drop_frame}});
        seconds[turn % 2][turn / 2] = thread_seconds() - start;
        flops[turn % 2] = (double)stream->counters->flops;
    }
    Spread tiled = spread_of(seconds[0] + 1, ROUNDS), whole = spread_of(seconds[1] + 1, ROUNDS);
    if (healthy(stream))
        printf("%-28s %5.0f ms ±%2.0f%% %5.0f ms ±%2.0f%% %7.2fx %7.2fx\n", name, 1000 * tiled.median,
               50 * (tiled.most - tiled.least) / tiled.median, 1000 * whole.median,
               50 * (whole.most - whole.least) / whole.median, tiled.median / whole.median, flops[0] / flops[1]);
    end_scope(stream, scope);
    checkpoint_close(vae);
}

int main(void) {
    Error error = {0};
    Counters counters = {0};
    Device *cpu = cpu_open(1, NULL, &error);
    if (cpu) {
        Stream stream = stream_open(cpu, BF16, 1 << 30, &counters, &error);
        printf(
            "320x320x25 with --decode-tile 192 64 16 8, in bf16: medians of %d interleaved rounds, ± half their range\n"
            "%-28s %13s %13s %8s %8s\n",
            ROUNDS, "", "chapter 8", "chapter 9", "time", "FLOPs");
        compare(&stream, "synthetic:narrow, conv", synthetic_open("narrow", PART_VIDEO_VAE, false, &error));
        compare(&stream, "synthetic:narrow, diffusion", synthetic_open("narrow", PART_VIDEO_VAE, true, &error));
        stream_close(&stream);
        cpu->close(cpu);
    }
    if (failed(&error))
        fprintf(stderr, "%s\n", error.message);
    return failed(&error);
}
