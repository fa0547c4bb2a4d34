// An argument may hold any bytes, while JSON takes only Unicode and a terminal obeys control characters. Quoting the
// command for a shell settles both: it becomes one line of printable text that can be pasted to run the job again.
#include "bench/ladder/provenance.h"

#include <errno.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "runtime/json.h"
#include "runtime/text.h"
#include "setup/report.h"

// ---- The command

// The length in bytes of the character at `text`, or 0 if it is malformed or not one to be seen.
static int printable_length(const char *text) {
    utf8proc_int32_t character;
    int length = (int)utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character);
    if (length <= 0)
        return 0;
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ZS ? length : 0;
}

static bool is_printable(const char *text) {
    while (printable_length(text))
        text += printable_length(text);
    return !*text;
}

// As $'...', which bash and zsh read.
static void put_with_escapes(FILE *file, const char *word) {
    fputs("$'", file);
    while (*word) {
        int length = strchr("'\\", *word) ? 0 : printable_length(word);
        if (length)
            fprintf(file, "%.*s", length, word);
        else
            fprintf(file, "\\x%02x", (unsigned char)*word);
        word += length ? length : 1;
    }
    fputc('\'', file);
}

void put_shell_word(FILE *file, const char *word) {
    static const char PLAIN[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=:,./@%";
    if (*word && !word[strspn(word, PLAIN)])
        fputs(word, file);
    else if (is_printable(word) && !strchr(word, '\''))
        fprintf(file, "'%s'", word);
    else if (is_printable(word) && !strpbrk(word, "\"$`\\!"))
        fprintf(file, "\"%s\"", word);
    else
        put_with_escapes(file, word);
}

static void add_words(cJSON *object, const char *name, const char *start, const char *const *words) {
    MemoryFile line;
    FILE *file = memory_file_open(&line);
    if (file)
        fputs(start, file);
    for (const char *const *word = words; file && *word; word++) {
        fputs(*start || word > words ? " " : "", file);
        put_shell_word(file, *word);
    }
    char *text = memory_file_close(&line, &(Error){0});
    json_add_string(object, name, text); // which notes a NULL
    free(text);
}

// ---- The machine

static void add_processor(cJSON *hardware) {
    char line[256], name[128] = "an unnamed CPU";
    FILE *file = fopen("/proc/cpuinfo", "r");
    bool lacks_memory = !file && errno == ENOMEM;
    while (file && fgets(line, sizeof line, file) && sscanf(line, "model name : %127[ -~]", name) != 1)
        continue;
    if (file)
        fclose(file);
    json_add_string(hardware, "cpu", lacks_memory ? NULL : name);
}

static void add_hardware(cJSON *hardware, const Plan *plan) {
    add_processor(hardware);
    json_add_number(hardware, "threads", plan->job.threads ? plan->job.threads : omp_get_max_threads());
    if (!plan->meter)
        return;
    Board board = meter_board(plan->meter);
    json_add_string(hardware, "gpu", board.name);
    json_add_string(hardware, "driver", board.driver);
    add_measured(hardware, "power_cap_watts", board.power_cap_watts);
}

void add_provenance(cJSON *report, const Plan *plan, const char *const *arguments) {
    const Ltx2Job *job = &plan->job;
    if (arguments)
        add_words(report, "command", "ltx2 ladder", arguments);
    add_words(report, "model", "",
              (const char *const[]){job->model              ? job->model
                                    : job->transformer_path ? job->transformer_path
                                                            : "pocket",
                                    NULL});
    if (job->with && *job->with)
        add_words(report, "with", "", job->with);
    if (job->without && *job->without)
        add_words(report, "without", "", job->without);
    add_hardware(json_add_object(report, "hardware"), plan);
}
