// Chapter 9: frames that flow through a decoder have the bytes of the clip decoded in one piece, and are closer to f32.

#include "chapter_bench.h"
#include "chapters/09-whole-frame/flow.h"
#include "program.h"
#include "weights/synthetic.h"

// ---- Decoding on a stream

static void drop_frame(FrameSink *sink, Tensor frame) {
}

static Bench *open_bench_on(const char *device, Dtype precision, uint64_t seed) {
    int64_t bytes = strcmp(device, "dry") == 0    ? INT64_MAX / 2
                    : strcmp(device, "cuda") == 0 ? INT64_C(6) << 30
                                                  : 1 << 28;
    Bench *bench = bench_on(device, precision, bytes, seed);
    bench->eager = recipe_of("8", NULL);
    bench->changed = recipe_of("whole-frame", NULL);
    return bench;
}

static Tensor latent_for(Bench *bench, const Checkpoint *vae, Grid grid) {
    return on_grid(noise_of(bench, grid_volume(grid), vae_latent_channels(vae, &bench->error)), grid);
}

// ---- Streamed against one piece

// The one piece comes from the model's own whole-clip code, which has no rings, with chapter 9's kernels. `chunks` ends
// in 0; without it, every length is tried.
static void assert_chunks_agree(Bench *bench, const Checkpoint *vae, Grid latent, const int *chunks) {
    Stream *stream = &bench->stream;
    ASSERT_OK(&bench->error);
    Decoding how = {
        .vae = vae, .latent = latent_for(bench, vae, latent), .tiling.off = true, .noise = &(Noise){.seed = 5}};
    Recipe in_one_piece = bench->eager;
    in_one_piece.seams.decoder = rounding_once();
    stream->pins_products = true;
    Tensor whole = decode_clip(stream, &in_one_piece, how);
    stream->pins_products = false;

    int64_t whole_flops = bench->counters.flops, flops = 0;
    for (int i = 0; chunks ? chunks[i] : i <= whole.grid.frames; i++) {
        Scope scope = begin_scope(stream);
        how.chunk = chunks ? chunks[i] : i + 1;
        bench->counters.flops = 0;
        assert_identical(bench, decode_clip(stream, &bench->changed, how), whole, text("chunks of %d", (int)how.chunk));
        flops = flops ? flops : bench->counters.flops;
        ck_assert(bench->counters.flops == flops && flops <= whole_flops);
        end_scope(stream, scope);
    }
}

static void assert_synthetic_agrees(const char *device, const char *size, int run, Grid latent, const int *chunks) {
    Bench *bench = open_bench_on(device, run / 2 % 2 ? F32 : BF16, (uint64_t)run);
    Checkpoint *vae = synthetic_open(size, PART_VIDEO_VAE, run % 2, &bench->error);
    assert_chunks_agree(bench, vae, latent, chunks);
    checkpoint_close(vae);
    close_bench(bench);
}

// The clip is long enough for every stage's rings to wrap. The diffusion decoder pads so small a latent, and crops.
TEST(every_chunk_length_gives_the_bytes_of_one_piece, .runs = 4, .quick = 2) {
    static const int SOME[] = {1, 2, 3, 5, 8, 13, 41, 0};
    assert_synthetic_agrees("cpu", "tiny", _i, grid_of(6, 1, 2), full_run() ? NULL : SOME);
}

TEST(so_it_does_on_clips_shorter_than_a_window, .runs = 6, .quick = 4) {
    static const int SOME[] = {1, 4, 0};
    assert_synthetic_agrees("cpu", "tiny", _i, grid_of(1 + _i / 2, 2, 1), SOME);
}

// These have other depths and windows. LTX-2.0's decoder also reflects at its edges, and has shortcuts.
TEST(so_it_does_with_the_oracles_decoders, .runs = 3, .quick = 2, .unless = missing_reference()) {
    static const char *const FILES[] = {"2.0/models/checkpoint", "2.5/models/video-vae", "2.5/models/video-vae-conv"};
    static const int SOME[] = {1, 2, 7, 0};
    Bench *bench = open_bench_on("cpu", BF16, (uint64_t)_i);
    Checkpoint *vae = checkpoint_open(reference_path(text("oracle/%s.safetensors", FILES[_i])), &bench->error);
    assert_chunks_agree(bench, vae, grid_of(5, 2, 2), SOME);
    checkpoint_close(vae);
    close_bench(bench);
}

TEST_IN(emu_whole_frame, so_it_does_on_the_emulator, .runs = 4, .quick = 2,
        .unless = missing_time_for_emulated_clips()) {
    static const int FEW[] = {3, 0}, SOME[] = {1, 2, 3, 8, 0};
    assert_synthetic_agrees("emu", "tiny", _i, grid_of(2, 1, 1), full_run() ? (_i < 2 ? NULL : SOME) : FEW);
}

TEST_IN(cuda_whole_frame, so_it_does_on_a_card, .runs = 4, .unless = missing_gpu()) {
    assert_synthetic_agrees("cuda", "tiny", _i, grid_of(6, 3, 4), NULL);
}

// Which algorithms cuBLAS offers depends on the widths.
TEST_IN(cuda_whole_frame, so_it_does_on_a_card_at_the_released_widths, .runs = 2, .unless = missing_gpu()) {
    static const int SOME[] = {1, 2, 3, 8, 19, 0};
    assert_synthetic_agrees("cuda", "22b", _i, grid_of(8, 7, 8), SOME);
}

// ---- Distance from f32

static double error_of(Bench *bench, Tensor clip, const float *exact) {
    return relative_error(download(&bench->stream, clip), exact, clip.rows * clip.columns, 0.5f);
}

// Chapter 8 without its tiles differs from chapter 9 only in where it rounds.
TEST(whole_frames_and_rounding_once_each_bring_the_clip_closer_to_f32, .runs = 4, .quick = 2) {
    static const char *const FILES[] = {"pocket/weights/ltx-2.5-pocket-video-vae-conv-bf16.safetensors",
                                        "pocket/weights/ltx-2.5-pocket-video-vae-bf16.safetensors"};
    Bench *bench = open_bench_on("cpu", BF16, (uint64_t)_i);
    Stream *stream = &bench->stream;
    Checkpoint *vae = _i < 2 ? synthetic_open("tiny", PART_VIDEO_VAE, _i % 2, &bench->error)
                             : checkpoint_open(FILES[_i % 2], &bench->error);
    ASSERT_OK(&bench->error);
    Decoding how = {.vae = vae,
                    .latent = latent_for(bench, vae, grid_of(3, 3, 6)),
                    .tiling.off = true,
                    .noise = &(Noise){.seed = 5}},
             in_f32 = how;
    in_f32.latent = copy_as(stream, F32, how.latent);
    stream->precision = F32;
    const float *exact = download(stream, decode_clip(stream, &bench->eager, in_f32));
    stream->precision = BF16;

    double untiled = error_of(bench, decode_clip(stream, &bench->eager, how), exact);
    double once = error_of(bench, decode_clip(stream, &bench->changed, how), exact);
    how.tiling = (Tiling){.size = grid_of(24, 128, 128), .overlap = grid_of(8, 32, 32)};
    double tiled = error_of(bench, decode_clip(stream, &bench->eager, how), exact);
    ASSERT_OK(&bench->error);
    ck_assert_msg(once < untiled && once < tiled, "tiled %g, untiled %g, chapter 9 %g", tiled, untiled, once);
    checkpoint_close(vae);
    close_bench(bench);
}

// ---- Whole jobs

static const cJSON *count_1080p(const char *decoder, int frames, const char *flags) {
    return report_of_job(FULL_SIZE_JOB " --model synthetic:22b --decoder %s --num-frames %d %s", decoder, frames,
                         flags);
}

TEST(at_full_size_the_overlap_is_gone_and_the_memory_bounded, .runs = 2) {
    const char *decoder = _i ? "conv" : "diffusion";
    const cJSON *streamed = count_1080p(decoder, 241, "");
    ck_assert_int_le(counter(streamed, "decode_flops"),
                     counter(count_1080p(decoder, 241, "--chapter 8 --no-decode-tiles"), "decode_flops"));
    ck_assert_int_lt(counter(streamed, "decode_flops") * 3 / 2,
                     counter(count_1080p(decoder, 241, "--chapter 8"), "decode_flops"));
    int64_t peak = counter(streamed, "decode_peak_bytes"), latent_bytes = INT64_C(31) * 34 * 60 * 128 * 2;
    ck_assert_int_lt(peak, INT64_C(20) << 30);
    ck_assert_int_lt(counter(count_1080p(decoder, 481, ""), "decode_peak_bytes"), peak + 4 * latent_bytes);
}

// The arena has gaps, so a card must hold more than the peak of what is alive.
TEST(the_gaps_fit_in_20_gib_too) {
    Bench *bench = open_bench_on("dry", BF16, 0);
    Checkpoint *vae = synthetic_open("22b", PART_VIDEO_VAE, true, &bench->error);
    Tensor latent = latent_for(bench, vae, grid_of(31, 34, 60));
    bench->changed.decode(&(Decoding){&bench->stream, &bench->changed.seams, vae, latent, .noise = &(Noise){0},
                                      .sink = &(FrameSink){.take = drop_frame}});
    ck_assert_int_gt(bench->stream.arena.high_water, INT64_C(10) << 30);
    ck_assert_int_lt(bench->stream.arena.high_water, INT64_C(20) << 30);
    checkpoint_close(vae);
    close_bench(bench);
}

// An image goes through the video encoder, which must not round once.
TEST(only_the_frames_change_and_not_with_the_other_chapters, .runs = 2, .quick = 1) {
    const char *job =
        text(TINY_JOB " --decoder %s --image '%s' 0 1 0", _i ? "diffusion" : "conv", put_picture("a.png", 1));
    const char *before = digests_of(report_of_job("%s --chapter 8", job)),
               *after = digests_of(report_of_job("%s", job));
    ck_assert_str_ne(before, after);
    ck_assert_int_eq(memcmp(before, after, 64), 0); // the latents'
    ck_assert_str_eq(digests_of(report_of_job("%s --without whole-frame", job)), before);
    ck_assert_str_eq(digests_of(report_of_job("%s --chapter 1 --with whole-frame --decode-chunk 2", job)), after);
    ck_assert_str_eq(digests_of(report_of_job("%s --without fused-decode --no-decode-tiles", job)), after);
}

TEST(tiles_can_be_asked_for_in_any_chapter) {
    const char *job = text(TINY_JOB " --width 128 --device dry --decoder conv --report '%s'", scratch_path("r.json"));
    const char *tiled = text("%s --decode-tile 64 32 16 8", job);
    int64_t in_tiles = counter(report_of_job("%s --chapter 8", tiled), "decode_flops");
    ck_assert_int_lt(counter(report_of_job("%s", job), "decode_flops"), in_tiles);
    ck_assert_int_eq(counter(report_of_job("%s", tiled), "decode_flops"), in_tiles);
    ck_assert_int_eq(counter(report_of_job("%s --chapter 13", tiled), "decode_flops"), in_tiles);
    assert_outcome(run_generate("%s --decode-chunk 2", tiled), 0, "--decode-chunk has no effect with --decode-tile");
    assert_outcome(run_generate("%s --chapter 8 --decode-chunk 2", job), 0, "--decode-chunk has no effect");
    assert_outcome(run_generate("%s --decode-chunk 5000", job), 2, "--decode-chunk 5000|1 to 4097");
}
