// The table of flags, and the help that is made from it.
#include "cli/flags.h"

#include <string.h>

#define LADDER(field) offsetof(Options, ladder.field)
#define COMPARE(field) offsetof(Options, compare.field)
#define CONFORMANCE(field) offsetof(Options, conformance.field)
#define SECTION(title)                                                                                                 \
    { .kind = HEADING, .help = (title) }

// clang-format off
static const Flag FLAGS[] = {
    SECTION("The model"),
    {"--model", "M", TEXT, JOB(model), "a folder of released files, pocket (default), synthetic:22b, :19b or :narrow"},
    {"--decoder", "D", TEXT, JOB(decoder), "the video VAE that --model takes: diffusion (default) or conv"},
    {"--transformer-path", "FILE", TEXT, JOB(transformer_path), "each of these names one part, in place of --model's"},
    {"--text-encoder-path", "FILE", TEXT, JOB(text_encoder_path), ""},
    {"--video-vae-path", "FILE", TEXT, JOB(video_vae_path), ""},
    {"--audio-vae-path", "FILE", TEXT, JOB(audio_vae_path), ""},
    {"--spatial-upsampler-path", "FILE", TEXT, JOB(spatial_upsampler_path), ""},
    {"--duration-head-path", "FILE", TEXT, JOB(duration_head_path), "optional: it predicts the length from the prompt"},
    {"--checkpoint-path", "FILE", TEXT, JOB(checkpoint_path), "LTX-2.0 or 2.3: the transformer and both VAEs in one file"},
    {"--distilled-checkpoint-path", "FILE", TEXT, JOB(distilled_checkpoint_path), "the same, as the distilled pipeline calls it"},
    {"--gemma-root", "FOLDER", TEXT, JOB(gemma_root), "their text encoder, Gemma 3"},
    {"--lora", "FILE [STRENGTH]", LORA, JOB(loras), "changes the transformer in every stage; repeatable"},
    {"--distilled-lora", "FILE [STRENGTH]", LORA, JOB(distilled_lora), "for two-stage and two-stage-hq"},
    {"--distilled-lora-strength-stage-1", "S", SCALE, JOB(distilled_lora_strength_stage_1), "for two-stage-hq; default 0.25"},
    {"--distilled-lora-strength-stage-2", "S", SCALE, JOB(distilled_lora_strength_stage_2), "for two-stage-hq; default 0.5"},
    SECTION("The clip"),
    {"--prompt", "TEXT", TEXT, JOB(prompt), "what is seen and heard"},
    {"--seed", "N", SEED, JOB(seed), "default 10"},
    {"--width", "PIXELS", SIZE, JOB(width), "a multiple of 64 (one-stage: 32); default 1536, or the pipeline's or model's own"},
    {"--height", "PIXELS", SIZE, JOB(height), "the same; default 1024"},
    {"--num-frames", "N", SIZE, JOB(num_frames), "a multiple of 8, plus 1; default predicted, or else 121"},
    {"--auto-duration", "MIN MAX", DURATION, 0, "the range of a predicted length, in seconds; default 1 20"},
    {"--frame-rate", "FPS", RATE, JOB(frame_rate), "default 24"},
    {"--image", "FILE FRAME STRENGTH [CRF]", IMAGE, 0, "the first frame (0) or a guide; repeatable"},
    {"--guide-attention", "W", NUMBER, JOB(guide_attention), "the weight of attention to and from guides; default 1"},
    {"--guide-stages", "S", TEXT, JOB(guide_stages), "where guides apply: both (default) or 1"},
    SECTION("The pipeline and its guidance (chapters/guidance.md has the defaults of two-stage-hq)"),
    {"--pipeline", "P", TEXT, JOB(pipeline), "distilled (default), or a guided one: one-stage, two-stage or two-stage-hq"},
    {"--negative-prompt", "TEXT", TEXT, JOB(negative_prompt), "what to steer away from; default the official list"},
    {"--num-inference-steps", "N", COUNT, JOB(num_inference_steps), "of the guided stage; default 30, or 40 for LTX-2.0"},
    {"--video-cfg-guidance-scale", "S", SCALE, JOB(video_guidance.cfg), "default 3; 1 is off"},
    {"--audio-cfg-guidance-scale", "S", SCALE, JOB(audio_guidance.cfg), "default 7"},
    {"--video-stg-guidance-scale", "S", SCALE, JOB(video_guidance.stg), "default 1; 0 is off"},
    {"--audio-stg-guidance-scale", "S", SCALE, JOB(audio_guidance.stg), ""},
    {"--video-stg-blocks", "[BLOCK...]", BLOCKS, JOB(video_guidance), "default 28, or 29 for LTX-2.0"},
    {"--audio-stg-blocks", "[BLOCK...]", BLOCKS, JOB(audio_guidance), ""},
    {"--a2v-guidance-scale", "S", SCALE, JOB(video_guidance.modality), "how much the picture heeds the sound; default 3; 1 is off"},
    {"--v2a-guidance-scale", "S", SCALE, JOB(audio_guidance.modality), "and the sound the picture"},
    {"--video-rescale-scale", "S", SCALE, JOB(video_guidance.rescale), "default 0.7; 0 is off"},
    {"--audio-rescale-scale", "S", SCALE, JOB(audio_guidance.rescale), ""},
    {"--video-skip-step", "N", WHOLE, JOB(video_guidance.skip_step), "reuse each prediction for N more steps; default 0"},
    {"--audio-skip-step", "N", WHOLE, JOB(audio_guidance.skip_step), ""},
    {"--cfg-form", "F", TEXT, JOB(cfg_form), "x0 (default), or velocity, which is CFG alone"},
    {"--max-batch-size", "N", COUNT, JOB(max_batch_size), "how many of a step's passes run together; default 1"},
    SECTION("Outputs"),
    {"--output-path", "FILE", TEXT, JOB(output_path), "an MP4 with sound"},
    {"--encoder", "E", TEXT, JOB(encoder), "the MP4's: auto (default), h264_nvenc or libx264"},
    {"--lossless", "", SWITCH, JOB(lossless), "an MP4 that decodes to exactly the encoder's input"},
    {"--wav", "FILE", TEXT, JOB(wav), "the sound"},
    {"--frames-dir", "FOLDER", TEXT, JOB(frames_dir), "a PNG for each frame"},
    {"--contact-sheet", "FILE", TEXT, JOB(contact_sheet), "a PNG with up to 12 frames"},
    {"--report", "FILE", TEXT, JOB(report), "the results, as JSON"},
    {"--dump", "FILE", TEXT, JOB(dump), "the latents of every step and the results, as safetensors"},
    {"--dump-ops", "FILE", TEXT, JOB(dump_ops), "what each op wrote, for 'ltx2 compare' and 'ltx2 inspect'"},
    {"--dump-ops-values", "PATTERN", TEXT, JOB(dump_ops_values), "the ops whose values it keeps too; default stage1/step0"},
    {"--dump-ops-megabytes", "N", SIZE, JOB(dump_ops_megabytes), "the most that those values may take; default 100"},
    {"--trace", "FILE", TEXT, JOB(trace), "a timeline of the host and the stream, for Perfetto"},
    {"--quiet", "", SWITCH, offsetof(Options, quiet), "no progress and no closing table"},
    SECTION("How it runs"),
    {"--chapter", "C", TEXT, JOB(chapter), "a number or a name; default 9"},
    {"--with", "C", CHAPTER_LIST, offsetof(Options, with), "add one chapter's change; repeatable"},
    {"--without", "C", CHAPTER_LIST, offsetof(Options, without), "leave one out; repeatable"},
    {"--strict", "", SWITCH, JOB(strict), "refuse a chapter that reads from the device in the denoising loop"},
    {"--device", "D", TEXT, JOB(device), "cuda (default, given a GPU), cpu, emu, dry, which only counts, or a port: FILE.so"},
    {"--precision", "P", TEXT, JOB(precision), "of activations: bf16 (default) or f32"},
    {"--port-tolerance", "ERROR", SHARE, JOB(port_tolerance), "holds each of a port's calls to the reference's result: 0.005"},
    {"--threads", "N", COUNT, JOB(threads), "default every core"},
    {"--kernels", "K", TEXT, JOB(kernels), "auto (default), avx512, avx2, neon, portable, reference; or a card: sm_90a"},
    {"--decode-tile", "PIXELS OVERLAP FRAMES OVERLAP", TILE, 0, "the video decoder's tiles, up to chapter 8"},
    {"--no-decode-tiles", "", SWITCH, JOB(no_decode_tiles), "decode in one piece, up to chapter 8"},
    {"--decode-chunk", "FRAMES", SIZE, JOB(decode_chunk), "frames decoded at a time, from chapter 9; changes no byte"},
    {"--noise", "FILE", TEXT, JOB(noise), "take the random draws from a safetensors file"},
    SECTION("Sparse attention"),
    {"--sparse-keep", "SHARE", SHARE, JOB(sparse_keep), "of the blocks that it may skip; default 0.25"},
    {"--dense-layers", "LIST", TEXT, JOB(dense_layers), "as 0-3,45-47, or none; default a guess: 7 in 48, from both ends"},
    {"--calibration", "FILE", TEXT, JOB(calibration), "take both from the --report of 'ltx2 calibrate'"},
    {.kind = HEADING, .offset = LADDER(chapters), .help = "The ladder"},
    {"--chapters", "A-B", TEXT, LADDER(chapters), "numbers or names; 1- is all of them; default 1 to --chapter"},
    {"--rounds", "N", COUNT, LADDER(rounds), "timed runs of each chapter, after one to warm up; default 5"},
    {"--gate-only", "", SWITCH, LADDER(gate_only), "run each chapter once, and time nothing"},
    {"--markdown", "FILE", TEXT, LADDER(markdown), "the tables, as Markdown"},
    {"--chart", "FILE", TEXT, LADDER(chart), "a chart, as SVG"},
    {"--comparisons", "FOLDER", TEXT, LADDER(comparisons), "a page and a side-by-side for each chapter that changes the look"},
    {"--no-reference", "", SWITCH, LADDER(no_reference), "skip the f32 runs that those chapters are measured against"},
    {.kind = HEADING, .offset = offsetof(Options, dense_count), .help = "The calibration"},
    {"--dense-count", "N", COUNT, offsetof(Options, dense_count), "how many layers to keep dense; default 7 in 48"},
};

static const Flag COMPARE_FLAGS[] = {
    SECTION("Inputs"),
    {"--wav-a", "FILE", TEXT, COMPARE(wav_a), "A's sound, if it is a folder of frames"},
    {"--wav-b", "FILE", TEXT, COMPARE(wav_b), "B's"},
    {"--tolerance", "ERROR", NUMBER, COMPARE(tolerance), "for files of --dump-ops: the relative error that passes; default 0"},
    SECTION("Outputs"),
    {"--report", "FILE", TEXT, COMPARE(report), "the figures, as JSON"},
    {"--side-by-side", "FILE", TEXT, COMPARE(side_by_side), "a PNG of the worst frame: A, B and their difference"},
    {"--page", "FILE", TEXT, COMPARE(page), "an HTML page with both clips in sync, a wipe and the difference"},
    {"--frame-rate", "FPS", RATE, COMPARE(frame_rate), "at which the page plays; default the runs' own, or else 24"},
    {"--quiet", "", SWITCH, offsetof(Options, quiet), "no progress and no table"},
    SECTION("How it runs"),
    {"--threads", "N", COUNT, COMPARE(threads), "default every core"},
};

static const Flag INSPECT_FLAGS[] = {
    SECTION("For a file of --dump-ops"),
    {"--ops", "PATTERN", TEXT, offsetof(Options, listing.ops), "list these ops, as stage1/step0/*/block1 or 120-150"},
    {"--row", "N", SCALE, offsetof(Options, listing.row), "with this row of what each wrote: one token's values"},
    {"--columns", "N", COUNT, offsetof(Options, listing.columns), "how many of them; default 4"},
};

static const Flag CONFORMANCE_FLAGS[] = {
    SECTION("What is tested"),
    {"--device", "D", TEXT, CONFORMANCE(device), "a port's FILE.so, cpu, cuda or emu"},
    {"--kernels", "K", TEXT, CONFORMANCE(kernels), "the CPU's, such as avx2, or the emulated card, such as sm_75"},
    {"--op", "NAME", TEXT, CONFORMANCE(op), "only this op; default all"},
    {"--trials", "N", COUNT, CONFORMANCE(trials), "for each of an op's cases; default 64"},
    {"--trial", "N", COUNT, CONFORMANCE(trial), "only this one"},
    {"--threads", "N", COUNT, CONFORMANCE(threads), "the CPU's; default every core"},
    SECTION("Outputs"),
    {"--report", "FILE", TEXT, CONFORMANCE(report), "the results, as JSON"},
    {"--quiet", "", SWITCH, offsetof(Options, quiet), "no progress and no table"},
};

// Flags of the official pipelines, which a command copied from there may hold.
static const struct {
    const char *names, *remedy;
} UNSUPPORTED[] = {
    {" --quantization ", "Leave it out: a quantized file is known by its header, and stays 8-bit in memory"},
    {" --enhance-prompt --enhance-static-cache --prompt-enhancer-gemma-root ",
     "Leave it out, and write the prompt in full"},
    {" --offload ", "Leave it out: weights are mapped from their files, and read as they are needed"},
    {" --compile --diffvae-optimization --hdr --num-generated-keyframes ", "Leave it out"},
};
// clang-format on

typedef struct {
    const Flag *first, *end;
} Flags;

static Flags flags_of(Command command) {
    if (command == FOR_COMPARE)
        return (Flags){COMPARE_FLAGS, COMPARE_FLAGS + sizeof COMPARE_FLAGS / sizeof *COMPARE_FLAGS};
    if (command == FOR_INSPECT)
        return (Flags){INSPECT_FLAGS, INSPECT_FLAGS + sizeof INSPECT_FLAGS / sizeof *INSPECT_FLAGS};
    if (command == FOR_CONFORMANCE)
        return (Flags){CONFORMANCE_FLAGS, CONFORMANCE_FLAGS + sizeof CONFORMANCE_FLAGS / sizeof *CONFORMANCE_FLAGS};
    return (Flags){FLAGS, FLAGS + sizeof FLAGS / sizeof *FLAGS};
}

// The argument may go on with "=value". Each of the names has a space on both sides.
static bool is_among(const char *argument, const char *names) {
    char word[128];
    snprintf(word, sizeof word, " %.*s ", (int)strcspn(argument, "="), argument);
    return strstr(names, word);
}

bool takes(Command command, const Flag *flag) {
    Command owner = flag->offset < offsetof(Options, dense_count) ? FOR_LADDER : FOR_CALIBRATE;
    return flag->offset < offsetof(Options, ladder) || command == owner;
}

// These are left out of the help. They are still read, so that the library can say why it refuses one.
static bool is_useless(Command command, const Flag *flag) {
    static const char FOR_A_CLIP[] = " --output-path --encoder --lossless --wav --frames-dir --contact-sheet --dump "
                                     "--trace --strict --decode-tile --no-decode-tiles --decode-chunk --dense-layers "
                                     "--calibration ";
    static const char FOR_ONE_RUN[] = " --dump-ops --dump-ops-values --dump-ops-megabytes --port-tolerance ";
    return flag->name && ((command == FOR_CALIBRATE && is_among(flag->name, FOR_A_CLIP)) ||
                          (command != FOR_GENERATE && is_among(flag->name, FOR_ONE_RUN)));
}

void print_options(Command command) {
    for (const Flag *flag = flags_of(command).first; flag < flags_of(command).end; flag++) {
        if (!takes(command, flag) || is_useless(command, flag))
            continue;
        if (flag->kind == HEADING) {
            printf("\n%s\n", flag->help);
            continue;
        }
        int used = printf("  %s %s", flag->name, flag->values);
        printf("%*s%s\n", !*flag->help ? 0 : used < 33 ? 34 - used : 2, "", flag->help);
    }
}

const Flag *find_flag(Command command, const char *argument) {
    size_t length = strcspn(argument, "=");
    for (const Flag *flag = flags_of(command).first; flag < flags_of(command).end; flag++)
        if (flag->name && strlen(flag->name) == length && strncmp(flag->name, argument, length) == 0)
            return flag;
    return NULL;
}

void complain_of_unknown(const char *argument) {
    for (size_t i = 0; i < sizeof UNSUPPORTED / sizeof *UNSUPPORTED; i++)
        if (is_among(argument, UNSUPPORTED[i].names)) {
            complain("the official flag %.*s is not supported. %s", (int)strcspn(argument, "="), argument,
                     UNSUPPORTED[i].remedy);
            return;
        }
    if (argument[0] == '-')
        complain("there is no flag %s. --help lists them", argument);
    else
        complain("'%s' belongs to no flag. If it is part of a prompt or a path, put quotes round the whole", argument);
}
