#include "program.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

#include "media/image.h"
#include "weights/config.h"

#define FORMAT_INTO(buffer, last)                                                                                      \
    va_list arguments;                                                                                                 \
    va_start(arguments, last);                                                                                         \
    ck_assert_int_lt(vsnprintf(buffer, sizeof(buffer), last, arguments), (int)sizeof(buffer));                         \
    va_end(arguments)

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

Outcome run_generate(const char *flags, ...) {
    char line[16384];
    FORMAT_INTO(line, flags);
    Outcome outcome = {0};
    outcome.status = run_shell(text("'%s' generate %s", program_path(), line), &outcome.output);
    return outcome;
}

const cJSON *report_of_job(const char *flags, ...) {
    static cJSON *reports; // holds them all, so that none counts as leaked
    char line[16384];
    FORMAT_INTO(line, flags);
    const char *path = scratch_path("report.json");
    assert_outcome(run_generate("%s --report '%s'", line, path), 0, "");
    char *json = read_file(path, NULL);
    cJSON *report = cJSON_Parse(json);
    free(json);
    reports = reports ? reports : cJSON_CreateArray();
    ck_assert(cJSON_AddItemToArray(reports, report));
    return report;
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

const char *put_picture(const char *name, uint64_t seed) {
    enum { ROWS = 30, COLUMNS = 44 };
    uint8_t rgb[ROWS * COLUMNS * 3];
    Random random = {seed};
    for (size_t i = 0; i < sizeof rgb; i++)
        rgb[i] = (uint8_t)random_between(&random, 0, 255);
    Error error = {0};
    OutputFile file;
    output_begin(&file, scratch_path(name), &error);
    write_png(&file, &(Image){rgb, ROWS, COLUMNS}, &error);
    output_end(&file, &error);
    ASSERT_OK(&error);
    return scratch_path(name);
}
