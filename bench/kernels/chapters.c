// The part of the work that one chapter changes, timed alone and beside what it replaces. In a whole clip on a CPU it
// may be a few percent, which the ladder can lose in the noise.
#include "bench/kernels/bench.h"

#include "chapters/13-sparse-attention/settings.h"
#include "model/video_vae.h"
#include "weights/synthetic.h"

// ---- Two versions, taking turns

typedef struct Trial Trial;
struct Trial {
    Stream *stream;
    const char *chapters[2];
    double (*run)(const Trial *trial, const Recipe *recipe, int version); // returns its seconds
    void *input;
    double seconds[2][LTX2_MAX_ROUNDS], flops[2];
};

// The first round only warms the caches.
static void race(Trial *trial, int rounds) {
    Stream *stream = trial->stream;
    for (int round = 0; round <= rounds; round++)
        for (int turn = 0; turn < 2; turn++) {
            int version = whose_turn(round, turn, 2);
            Recipe recipe =
                recipe_for(find_chapter(trial->chapters[version], stream->error), NULL, NULL, stream->error);
            Scope scope = begin_scope(stream);
            int64_t flops_before = stream->counters->flops;
            trial->seconds[version][larger(round - 1, 0)] = trial->run(trial, &recipe, version);
            trial->flops[version] = (double)(stream->counters->flops - flops_before);
            end_scope(stream, scope);
        }
}

static Table begin_races(Stream *stream, int rounds) {
    Table table = {{stdout, .error = stream->error}, .columns = "lrrrrl"};
    printf("Medians of %d interleaved rounds, ± half their range\n", rounds);
    add_cells(&table, "\tBefore\tAfter\tFaster by\tFewer FLOPs by\tVerdict\n");
    return table;
}

static void add_race(Table *table, const char *name, Trial trial, int rounds) {
    race(&trial, rounds);
    Spread times[2] = {spread_of(trial.seconds[0], rounds), spread_of(trial.seconds[1], rounds)};
    if (!healthy(trial.stream))
        return;
    add_cells(table, "%s", name);
    for (int i = 0; i < 2; i++)
        add_cells(table, "\t%s", with_spread(seconds_phrase(times[i].median), times[i], 0).text);
    add_cells(table, "\t%.2fx\t%s\t%s\n", times[0].median / times[1].median,
              trial.flops[0] > 0 ? phrase("%.2fx", trial.flops[0] / trial.flops[1]).text : "",
              verdict_name(judge(trial.seconds[0], trial.seconds[1], rounds)));
}

static Tensor noise_in(Stream *stream, Grid grid, int64_t columns) {
    Tensor out = new_volume(stream, BF16, grid, columns);
    LAUNCH(stream, NOISE, noise, {out, .key = (uint64_t)columns});
    return out;
}

// ---- make bench-seams: the parts of a block that chapters 5 and 7 change, at the released widths

// All but the matrix products and the attention of one block of the diffusion decoder's last stage.
static double time_decoder_block(const Trial *trial, const Recipe *recipe, int version) {
    Stream *stream = trial->stream;
    const DecoderSeam *seam = &recipe->seams.decoder;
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

    double start = clock_for(1);
    seam->add(stream, &sum, copies[0]);
    seam->add(stream, &sum, copies[1]);
    Tensor h = seam->normalise(stream, &sum, norm);
    seam->norm_rotate(stream, h, queries);
    seam->norm_rotate(stream, h, keys);
    seam->pad_values(stream, copies[2], keys.margin);
    seam->add(stream, &sum, copies[3]);
    seam->normalise(stream, &sum, norm);
    seam->swiglu(stream, gates[0], gates[1]);
    return clock_for(1) - start;
}

// The same for the video tower's self-attention sublayer.
static double time_sublayer(const Trial *trial, const Recipe *recipe, int version) {
    Stream *stream = trial->stream;
    const Seams *seams = &recipe->seams;
    enum { TOKENS = 4096, CHANNELS = 4096, HEADS = 32 };
    Tensor x = noise_in(stream, grid_of(TOKENS, 1, 1), CHANNELS);
    PerToken by_timestep = {noise_in(stream, grid_of(2, 1, 1), CHANNELS), filled(stream, I32, TOKENS, 1, 1)}, by[3];

    double start = clock_for(1);
    for (int i = 0; i < 3; i++)
        by[i] = seams->modulation.spread(stream, by_timestep);
    Tensor h = seams->modulation.modulate(stream, (NormOp){.x = x, .epsilon = NORM_EPSILON}, by[0], by[1]), split[3];
    for (int i = 0; i < 3; i++)
        split[i] = seams->heads.split(stream, h, HEADS);
    seams->modulation.add_gated(stream, x, seams->heads.merge(stream, split[0], HEADS), by[2]);
    return clock_for(1) - start;
}

void time_seams(Stream *stream) {
    enum { ROUNDS = 15 };
    Table table = begin_races(stream, ROUNDS);
    add_race(&table, "5 fused-decode", (Trial){stream, {"4", "5"}, .run = time_decoder_block}, ROUNDS);
    add_race(&table, "7 no-copies", (Trial){stream, {"6", "7"}, .run = time_sublayer}, ROUNDS);
    write_table(&table);
}

// ---- make bench-decode: chapter 8's tiles against chapter 9's whole frames, with the clip and tiles of `make looks`

static void drop_frame(FrameSink *sink, Tensor frame) {
}

static double time_decoder(const Trial *trial, const Recipe *recipe, int version) {
    static const Tiling TILES = {.size = {{16, 192, 192}}, .overlap = {{8, 64, 64}}};
    Stream *stream = trial->stream;
    Checkpoint *vae = trial->input;
    Tensor latent = noise_in(stream, latent_grid(grid_of(25, 320, 320)), vae_latent_channels(vae, stream->error));
    double start = clock_for(1);
    recipe->decode(
        &(Decoding){stream, &recipe->seams, vae, latent, TILES, &(Noise){0}, .sink = &(FrameSink){.take = drop_frame}});
    return clock_for(1) - start;
}

void time_decoders(Stream *stream) {
    enum { ROUNDS = 5 };
    printf("Chapters 8 and 9 on synthetic:narrow, 320x320x25, with --decode-tile 192 64 16 8\n");
    Table table = begin_races(stream, ROUNDS);
    for (int diffuses = 0; diffuses < 2; diffuses++) {
        Checkpoint *vae = synthetic_open("narrow", PART_VIDEO_VAE, diffuses, stream->error);
        if (vae)
            add_race(&table, diffuses ? "diffusion" : "convolutional",
                     (Trial){stream, {"8", "9"}, time_decoder, .input = vae}, ROUNDS);
        checkpoint_close(vae);
    }
    write_table(&table);
}

// ---- Chapter 13: one call of the video's self-attention, in a dense layer, and in a sparse one with its means and its
// choice. The operands have the released width, but only some of its heads are computed

enum { FRAMES = 25, FRAME_TOKENS = 320, CLIP_TOKENS = FRAMES * FRAME_TOKENS }; // 640x512, 193 frames
enum { VIDEO_CHANNELS = 4096, HEAD_SIZE = 128, SOME_HEADS = 4 };

static Tensor some_heads(Stream *stream, uint64_t key) {
    Tensor heads =
        columns_of(new_tensor(stream, BF16, CLIP_TOKENS, VIDEO_CHANNELS), 0, (int64_t)SOME_HEADS * HEAD_SIZE);
    LAUNCH(stream, NOISE, noise, {heads, .key = key});
    return heads;
}

static double time_attention(const Trial *trial, const Recipe *unused, int layer) {
    Stream *stream = trial->stream;
    AttentionOp op = {some_heads(stream, 0),        some_heads(stream, 1), some_heads(stream, 2),
                      some_heads(stream, 3),        .heads = SOME_HEADS,   .key_heads = SOME_HEADS,
                      .scale = 1 / sqrtf(HEAD_SIZE)};
    Recipe recipe = {0}; // without the quantized kernels that the chapter builds on
    sparse_attention_chapter.apply(&recipe);
    Sparsity sparsity = {0.25, 2, {true}}; // of two layers, the first is dense
    *settings_of(&recipe.seams, &sparse_attention_chapter) = &sparsity;
    VideoAttention call = {&recipe.seams, layer, FRAME_TOKENS, .video_tokens = CLIP_TOKENS};
    int threads = *(const int *)trial->input;
    double start = clock_for(threads);
    launch_video_attention(stream, op, &call);
    return clock_for(threads) - start;
}

void time_sparse_attention(Stream *stream, int threads) {
    Trial trial = {stream, {"13", "13"}, time_attention, .input = &threads};
    race(&trial, 3);
    double dense = spread_of(trial.seconds[0], 3).least, sparse = spread_of(trial.seconds[1], 3).least;
    if (healthy(stream))
        printf("\nSelf-attention of %d tokens in %d latent frames, %d heads of %d: the best of 3 interleaved rounds\n"
               "Dense: %s\nA quarter kept, with the means and the choice: %s, %.2f times as fast, with %.0f%% of the "
               "FLOPs\n",
               CLIP_TOKENS, FRAMES, SOME_HEADS, HEAD_SIZE, seconds_phrase(dense).text, seconds_phrase(sparse).text,
               dense / sparse, 100 * trial.flops[1] / trial.flops[0]);
}
