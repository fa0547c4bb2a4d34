// Times one call of the video's self-attention through chapter 13's seam: in a dense layer, and in a sparse one with
// its means and its choice. The operands have the released width, but only some of its heads are computed.
#include <stdio.h>

#include "bench/kernels/bench.h"
#include "pipelines/chapter.h"

enum { FRAMES = 25, FRAME_TOKENS = 320, TOKENS = FRAMES * FRAME_TOKENS }; // 640x512, 193 frames
enum { CHANNELS = 4096, HEAD_SIZE = 128, HEADS = 4, ROUNDS = 3 };
enum { DENSE, SPARSE, LAYERS };

static Tensor some_heads(Stream *stream, uint64_t key) {
    Tensor heads = columns_of(new_tensor(stream, BF16, TOKENS, CHANNELS), 0, (int64_t)HEADS * HEAD_SIZE);
    LAUNCH(stream, NOISE, noise, {heads, .key = key});
    return heads;
}

void compare_sparse_attention(Device *device, int threads, Error *error) {
    Counters counters = {0};
    Stream stream = stream_open(device, BF16, OPERAND_BYTES, &counters, error);
    AttentionOp op = {some_heads(&stream, 0),       some_heads(&stream, 1), some_heads(&stream, 2),
                      some_heads(&stream, 3),       .heads = HEADS,         .key_heads = HEADS,
                      .scale = 1 / sqrtf(HEAD_SIZE)};
    Recipe recipe = {0};
    sparse_attention(&recipe);
    Sparsity sparsity = {0.25, LAYERS, {[DENSE] = true}};
    VideoAttention call = {&recipe.seams.kernels, .layers = LAYERS, .frame_tokens = FRAME_TOKENS,
                           .video_tokens = TOKENS, .sparsity = &sparsity};

    double best[LAYERS] = {INFINITY, INFINITY}, flops[LAYERS];
    for (int turn = 0; turn < ROUNDS * LAYERS; turn++) {
        call.layer = turn % LAYERS;
        counters.flops = 0;
        double start = seconds_for(threads);
        launch_video_attention(&stream, op, &call);
        best[call.layer] = fmin(best[call.layer], seconds_for(threads) - start);
        flops[call.layer] = (double)counters.flops;
    }
    stream_close(&stream);
    if (failed(error))
        return;
    printf("\nSelf-attention of %d tokens in %d latent frames, %d heads of %d\n", TOKENS, FRAMES, HEADS, HEAD_SIZE);
    printf("%-57s%7.1f ms %7.1f GFLOP/s\n", "dense", best[DENSE] * 1e3, flops[DENSE] / best[DENSE] / 1e9);
    printf("%-57s%7.1f ms %7.1f GFLOP/s %5.2fx as fast, with %.0f%% of the FLOPs\n",
           "sparse, keeping a quarter, with its means and choice", best[SPARSE] * 1e3,
           flops[SPARSE] / best[SPARSE] / 1e9, best[DENSE] / best[SPARSE], 100 * flops[SPARSE] / flops[DENSE]);
}
