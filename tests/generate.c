// Whole runs of the program on synthetic weights: its outputs, what its bytes depend on, and how it stops.
#include <fcntl.h>
#include <math.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "media.h"
#include "model_files.h"
#include "program.h"
#include "runtime/numbers.h"
#include "weights/config.h"

static const char *guided_job(void) {
    return text(TINY_JOB
                " --width 128 --num-frames 17 --image '%s' 0 0.9 0 --image '%s' 16 0.7 0 --guide-attention 0.7",
                put_picture("first.png", 1), put_picture("last.png", 2));
}

// With each decoder and precision. Plain C is slow on x86, where fmaf is a call, so a quick run gives it one frame.
TEST(the_bytes_do_not_depend_on_threads_or_simd, .runs = 6, .quick = 2) {
    const char *settings =
        text("--decoder %s --precision %s", _i & 1 ? "diffusion" : "conv", _i % 4 == 0 || _i % 4 == 3 ? "bf16" : "f32");
    const char *job = text("%s %s", guided_job(), settings), *expected = digests_of(report_of_job("%s", job));
    ck_assert_str_eq(digests_of(report_of_job("%s --threads 2", job)), expected);
    ck_assert_str_eq(digests_of(report_of_job("%s --threads 7", job)), expected);
    if (_i >= 2) {
        ck_assert_str_eq(digests_of(report_of_job("%s --kernels portable --threads 2", job)), expected);
        ck_assert_str_eq(digests_of(report_of_job("%s --kernels reference", job)), expected);
    } else if (_i == 0) {
        job = text(TINY_JOB " --num-frames 1 %s", settings);
        ck_assert_str_eq(digests_of(report_of_job("%s --kernels portable --threads 2", job)),
                         digests_of(report_of_job("%s", job)));
    }
}

TEST(the_bytes_depend_on_every_input) {
    const char *job = text("%s --decoder conv", guided_job());
    const char *changes[] = {"--seed 11", "--prompt 'A box.'", "--guide-attention 0.6", "--guide-stages 1",
                             "--frame-rate 25"};
    const cJSON *plain = json_at(report_of_job("%s", job), "sha256");
    for (int i = 0; i < COUNT(changes); i++) {
        const cJSON *changed = json_at(report_of_job("%s %s", job, changes[i]), "sha256");
        for (const cJSON *digest = plain->child; digest; digest = digest->next)
            ck_assert_msg(!cJSON_Compare(digest, json_at(changed, digest->string), true), "%s left the %s alone",
                          changes[i], digest->string);
    }
}

TEST(dry_counts_what_a_real_run_does, .runs = 2) {
    const char *job = text("%s --chapter %d", guided_job(), _i ? 8 : 1);
    const cJSON *real = report_of_job("%s", job), *dry = report_of_job("%s --device dry", job);
    ck_assert(cJSON_Compare(json_at(real, "counters"), json_at(dry, "counters"), true));
    ck_assert_int_eq(counter(real, "stage1_attention_fallbacks"), 2 * 8); // by the dense mask, or for too few tokens
    ck_assert_str_eq(json_at(dry, "sha256.frames")->valuestring, "");
}

TEST(every_output_is_written) {
    const char *here = scratch_path("");
    Outcome outcome = run_generate(
        TINY_JOB
        " --wav '%s/a.wav' --frames-dir '%s/frames' --contact-sheet='%s/a.png' --dump '%s/dump' --report '%s/r.json'",
        here, here, here, here, here);
    assert_outcome(outcome, 0, "64x64, 9 frames|stage1|decode|total|fast|slow");
    ck_assert_ptr_null(strchr(outcome.output, '\r'));               // no bar without a terminal
    ck_assert_int_eq(count_entries(scratch_path("frames")), 9 + 1); // and their list
    ck_assert_int_eq(count_entries(here), 5 + 1);                   // and the shell's log
}

TEST(the_report_has_its_fields) {
    const cJSON *report = report_of_job(TINY_JOB " --chapter eager --precision f32 --device cpu");
    ck_assert(config_is((Config){.node = report}, "chapter", "1") &&
              config_is((Config){.node = report}, "device", "\"cpu\"") &&
              config_is((Config){.node = report}, "precision", "\"f32\""));
    ck_assert(cJSON_IsNull(json_at(report, "encoder")) && cJSON_IsNull(json_at(report, "watt_hours")));
    const char *stages[] = {"load", "text", "stage1", "upscale", "stage2", "decode", "audio", "encode"};
    double sum = 0;
    for (int i = 0; i < COUNT(stages); i++)
        sum += cJSON_GetNumberValue(json_at(report, text("seconds.%s", stages[i])));
    ck_assert_double_eq_tol(sum, cJSON_GetNumberValue(json_at(report, "seconds.total")), 1e-4);
    const char *counts[] = {"launches",   "host_launches_per_step", "flops", "decode_flops", "decode_bytes",
                            "peak_bytes", "decode_peak_bytes"};
    for (int i = 0; i < COUNT(counts); i++)
        ck_assert_int_gt(counter(report, counts[i]), 0);
}

// The LoRA's name holds a quote, an escape for the terminal, and a byte that is not UTF-8.
TEST(the_table_and_the_report_say_what_ran) {
    const char *lora = scratch_path("\"\x1b[2J\xff.safetensors");
    must_run("cp tests/parity/lora.safetensors '%s'", lora);
    const char *job = text(TINY_JOB " --device dry --prompt '\"A\\fox\"' --seed 18446744073709551615 --chapter 3 "
                                    "--without 2 --pipeline two-stage --lora '%s' 0.7 "
                                    "--distilled-lora tests/parity/lora.safetensors",
                           lora);
    Outcome outcome = run_generate("%s --report /dev/stdout", job);
    assert_outcome(outcome, 0,
                   "two-stage, with seed 18446744073709551615|eager, prompt-mask\n|.safetensors, at strength 0.7\n|"
                   "lora.safetensors, at strength 0 in stage 1 and 1 in stage 2|\"seed\":\t18446744073709551615");
    ck_assert_ptr_null(strchr(outcome.output, '\x1b'));

    const cJSON *report = report_of_job("%s", job);
    ck_assert_str_eq(json_at(report, "prompt")->valuestring, "\"A\\fox\"");
    ck_assert_str_eq(json_at(report, "pipeline")->valuestring, "two-stage");
    ck_assert_ptr_nonnull(strstr(json_at(report, "files.transformer")->valuestring, "synthetic:tiny"));
    ck_assert_str_eq(json_at(report, "files.lora1")->valuestring, scratch_path("\"?[2J?.safetensors"));
    ck_assert(config_is((Config){.node = report}, "chapters", "[\"eager\",\"prompt-mask\"]") &&
              config_is((Config){.node = report}, "lora_strengths", "{\"lora1\":[0.7,0.7],\"distilled_lora\":[0,1]}"));
}

TEST(an_mp4_is_made_from_a_recompressed_image, .unless = MISSING_FFMPEG) {
    const char *job = text(TINY_JOB " --decoder conv --output-path '%s' --image '%s' 0 1", scratch_path("a.mp4"),
                           put_picture("a.png", 1));
    const cJSON *report = report_of_job("%s", job);
    ck_assert_str_eq(json_at(report, "encoder")->valuestring, "libx264");
    ck_assert(file_exists(scratch_path("a.mp4")));
    ck_assert_str_eq(digests_of(report), digests_of(report_of_job("%s 18", job)));
    ck_assert_str_ne(digests_of(report), digests_of(report_of_job("%s 0", job)));
}

TEST(the_length_is_predicted_or_121) {
    const char *job = "--model synthetic:tiny --prompt x --width 64 --height 64 --decoder conv";
    ck_assert_int_eq(json_at(report_of_job("%s --device dry", job), "num_frames")->valueint, 121);
    const cJSON *predicted = report_of_job("%s --auto-duration 0.1 0.4", job);
    ck_assert_str_eq(digests_of(predicted), digests_of(report_of_job("%s --num-frames 9", job)));
    assert_outcome(run_generate("%s --device dry --auto-duration 1 2 --num-frames 17", job), 0,
                   "--auto-duration is ignored|17 frames");
}

TEST(a_predicted_length_reaches_every_image) {
    const cJSON *report =
        report_of_job("--model synthetic:tiny --prompt x --width 64 --height 64 --device dry --auto-duration 0.1 0.2 "
                      "--frame-rate 30000/1001 --image '%s' 20 1",
                      put_picture("a.png", 1));
    ck_assert_int_eq(json_at(report, "num_frames")->valueint, 25);
}

TEST(a_log_on_standard_error_is_added_to, .unless = missing_file("/dev/stderr")) {
    const char *log = scratch_path("log");
    write_string(log, "earlier\n");
    assert_outcome(run_generate(TINY_JOB " --device dry --report /dev/stderr 2>>'%s' && cat '%s'", log, log), 0,
                   "earlier|sha256|total");
}

TEST(the_default_model_has_its_own_size_and_says_what_it_knows) {
    Outcome outcome =
        run_command("cd / && '%s' generate --device dry --prompt 'A red ball bouncing.'", built_path("ltx2"));
    assert_outcome(outcome, 0, "128x128, 25 frames");
    ck_assert_ptr_null(strstr(outcome.output, "warning"));
    assert_outcome(run_generate("--device dry --prompt 'A RED BALL BOUNCES'"), 0, "never learned this wording");
    assert_outcome(run_generate("--device dry --prompt 'triangle sliding left'"), 0, "never learned this wording");
    assert_outcome(run_generate("--device dry --prompt 'a red fox bouncing'"), 0,
                   "never learned 'fox'. It knows a red");
    assert_outcome(run_generate("--device dry --prompt 'a red ball' --width 256"), 0,
                   "never learned 256x128 with 25 frames|trained at 128x128|and 320x320");
}

TEST(a_long_prompt_warns_that_it_was_cut) {
    assert_outcome(run_generate(TINY_JOB " --device dry --prompt %01100d", 0), 0,
                   "warning: the prompt was cut to 1024 tokens|last 77");
}

// ---- Stopping

TEST(a_nan_names_its_stage, .runs = 5, .unless = missing_reference()) {
    static const struct {
        const char *flag, *file, *tensor, *stage;
    } PLACES[] = {{"text-encoder", "text-encoder", "text_embedding_projection.audio_aggregate_embed.bias", "'text'"},
                  {"transformer", "transformer", "model.diffusion_model.proj_out.bias", "'stage1'"},
                  {"spatial-upsampler", "spatial-upscaler", "final_conv.bias", "'upscale'"},
                  {"audio-vae", "audio-vae", "vocoder.bwe_generator.conv_post.weight", "'audio'"},
                  {"video-vae", "video-vae-conv", "decoder.conv_out.conv.bias", "'decode'"}};
    const char *original = reference_path(text("oracle/2.5/models/%s.safetensors", PLACES[_i].file));
    must_run("cat '%s' >'%s'", original, scratch_path("nan.safetensors"));
    overwrite_weight(scratch_path("nan.safetensors"), PLACES[_i].tensor, NAN);

    write_string(scratch_path("old.wav"), "old");
    assert_outcome(run_generate(TINY_JOB " %s --%s-path '%s' --wav '%s'", oracle_model_flags(), PLACES[_i].flag,
                                scratch_path("nan.safetensors"), scratch_path("old.wav")),
                   1, text("NaN|%s", PLACES[_i].stage));
    assert_file_holds(scratch_path("old.wav"), "old");
}

// A bare chroot has none.
static const char *missing_terminal(void) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    return terminal >= 0 && close(terminal) == 0 ? NULL : "a pseudo-terminal";
}

// Presses Ctrl-C on a terminal once the bar shows the stage: first while no file is open, and then while one is.
TEST(ctrl_c_leaves_no_broken_file, .runs = 2, .unless = missing_terminal()) {
    const char *stage = _i ? "encode  [" : "stage1  [", *folder = scratch_path("out");
    must_run("mkdir '%s'", folder);
    write_string(scratch_path("out/old.wav"), "old");
    const char *command =
        text("exec '%s' generate " TINY_JOB " --chapter 1 --decoder conv --width 128 --height 128 --num-frames 129 "
             "--wav '%s/old.wav' --frames-dir '%s/frames'",
             program_path(), folder, folder);
    int terminal, status;
    pid_t child = forkpty(&terminal, NULL, NULL, NULL);
    ck_assert_int_ge(child, 0);
    if (child == 0) {
        signal(SIGINT, SIG_DFL);
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    FILE *screen = fdopen(terminal, "r");
    char *line = NULL;
    size_t capacity = 0;
    while (getdelim(&line, &capacity, '\r', screen) > 0 && !strstr(line, stage))
        continue;
    ck_assert_ptr_nonnull(strstr(line, "%"));
    kill(child, SIGINT);
    while (fgetc(screen) != EOF)
        continue;
    waitpid(child, &status, 0);
    free(line);
    fclose(screen);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
    assert_file_holds(scratch_path("out/old.wav"), "old");
    ck_assert_int_eq(count_entries(folder), 1);
}
