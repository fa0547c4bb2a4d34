#include "program.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

#include "media/image.h"
#include "weights/config.h"

Ltx2Job tiny_library_job(void) {
    Ltx2Job job = ltx2_default_job();
    job.model = "synthetic:tiny";
    job.decoder = "conv";
    job.prompt = "A fox.";
    job.width = job.height = 64;
    job.num_frames = 9;
    job.threads = 1;
    return job;
}

const char *built_path(const char *relative) {
    char program[PATH_MAX];
    ck_assert_ptr_nonnull(realpath(program_path(), program));
    return text("%.*s/%s", (int)(strrchr(program, '/') - program), program, relative);
}

Outcome run_command(const char *format, ...) {
    FORMATTED_LINE(format);
    Outcome outcome = {0};
    outcome.status = run_shell(line, &outcome.output);
    return outcome;
}

Outcome run_generate(const char *flags, ...) {
    FORMATTED_LINE(flags);
    return run_command("'%s' generate %s", program_path(), line);
}

const cJSON *report_of_job(const char *flags, ...) {
    FORMATTED_LINE(flags);
    const char *path = scratch_path("report.json");
    assert_outcome(run_generate("%s --report '%s'", line, path), 0, "");
    return read_json(path);
}

int64_t counter(const cJSON *report, const char *name) {
    const cJSON *value = json_at(report, text("counters.%s", name));
    ck_assert_msg(cJSON_IsNumber(value), "the report has no counter %s", name);
    return (int64_t)value->valuedouble;
}

const char *digests_of(const cJSON *report) {
    const char *all = "";
    const cJSON *digest;
    cJSON_ArrayForEach(digest, json_at(report, "sha256")) {
        all = text("%s%s ", all, digest->valuestring);
    }
    ck_assert_int_eq(strlen(all), 3 * (64 + 1));
    return all;
}

void assert_outcome(Outcome outcome, int status, const char *words) {
    ck_assert_msg(outcome.status == status, "the status is %d, not %d: %.1500s", outcome.status, status,
                  outcome.output);
    while (*words) {
        int length = (int)strcspn(words, "|");
        ck_assert_msg(strstr(outcome.output, text("%.*s", length, words)), "\"%.*s\" is not in: %.1500s", length, words,
                      outcome.output);
        words += length + (words[length] == '|');
    }
}

const char *oracle_model_flags(void) {
    const char *folder = reference_path("oracle/2.5/models");
    return text("--transformer-path '%s/transformer.safetensors' --text-encoder-path '%s/text-encoder.safetensors' "
                "--video-vae-path '%s/video-vae-conv.safetensors' --audio-vae-path '%s/audio-vae.safetensors' "
                "--spatial-upsampler-path '%s/spatial-upscaler.safetensors'",
                folder, folder, folder, folder, folder);
}

const char *put_image(const char *name, const uint8_t *rgb, int64_t height, int64_t width) {
    Error error = {0};
    OutputFile file;
    output_begin(&file, scratch_path(name), &error);
    write_image(&file, &(Image){(uint8_t *)rgb, height, width}, QUALITY_PNG, &error);
    output_end(&file, &error);
    ASSERT_OK(&error);
    return scratch_path(name);
}

const char *put_picture(const char *name, uint64_t seed) {
    enum { ROWS = 30, COLUMNS = 44 };
    uint8_t rgb[ROWS * COLUMNS * 3];
    Random random = {seed};
    for (size_t i = 0; i < sizeof rgb; i++)
        rgb[i] = (uint8_t)random_between(&random, 0, 255);
    return put_image(name, rgb, ROWS, COLUMNS);
}
