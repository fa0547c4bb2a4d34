// From a command's arguments to its options. This file reads the flags' text; the library judges their values.
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/flags.h"

enum { MAX_VALUES = MAX_LISTED_BLOCKS };

// ---- Values

typedef struct {
    const Flag *flag;
    const char *values[MAX_VALUES];
    int count;
    bool wrong;
} Given;

static void reject(Given *given, int index, const char *expected) {
    if (!given->wrong)
        complain("%s %s: '%s' is not %s", given->flag->name, given->flag->values, given->values[index], expected);
    given->wrong = true;
}

static int64_t whole(Given *given, int index) {
    char *end;
    errno = 0;
    long long value = strtoll(given->values[index], &end, 10);
    if (*end || end == given->values[index] || errno || value <= INT_MIN || value > INT_MAX)
        reject(given, index, "a whole number of up to nine digits");
    return value;
}

// To the library 0 means the default, so here it is refused.
static int64_t positive(Given *given, int index) {
    int64_t value = whole(given, index);
    if (value < 1)
        reject(given, index, "a whole number above 0");
    return value;
}

static double number(Given *given, int index) {
    char *end;
    double value = strtod(given->values[index], &end);
    if (*end || end == given->values[index] || !isfinite(value))
        reject(given, index, "a number, such as 0.7 or 29.97");
    return value;
}

static double above_zero(Given *given, int index) {
    double value = number(given, index);
    if (value <= 0)
        reject(given, index, "a number above 0");
    return value;
}

// Also as ffprobe prints it: 30000/1001.
static double rate(Given *given) {
    char *slash;
    double frames = strtod(given->values[0], &slash);
    if (*slash != '/' || !(frames > 0))
        return above_zero(given, 0);
    given->values[0] = slash + 1;
    return frames / above_zero(given, 0);
}

static bool is_prompt(const Flag *flag) {
    return strcmp(flag->name, "--prompt") == 0 || strcmp(flag->name, "--negative-prompt") == 0;
}

static const char *text(Given *given) {
    if (strcmp(given->values[0], "-") == 0 && !is_prompt(given->flag))
        reject(given, 0, "a name. For standard output, give /dev/stdout");
    return given->values[0];
}

// A negative seed wraps round, as it does in PyTorch.
static uint64_t seed(Given *given) {
    char *end;
    errno = 0;
    unsigned long long value = strtoull(given->values[0], &end, 10);
    if (*end || end == given->values[0] || errno)
        reject(given, 0, "a whole number that fits in 64 bits");
    return value;
}

static void add_image(Given *given, Options *options) {
    if (options->job.image_count == LTX2_MAX_IMAGES) {
        given->wrong = complain("there are too many images. Give --image at most %d times", LTX2_MAX_IMAGES);
        return;
    }
    Ltx2Image *image = &options->images[options->job.image_count++];
    *image = (Ltx2Image){given->values[0], whole(given, 1), .crf = LTX2_MODEL_CRF};
    image->strength = number(given, 2);
    if (given->count > 3)
        image->crf = (int)whole(given, 3);
}

static void store_lora(Given *given, Options *options) {
    Ltx2Lora lora = {given->values[0], {given->count > 1, given->count > 1 ? number(given, 1) : 0}};
    bool distils = given->flag->offset == JOB(distilled_lora);
    if (distils && options->job.distilled_lora.path) // officially they add up, so the last must not just win
        given->wrong = complain("there are two distilled LoRAs. Give --distilled-lora once; --lora adds others");
    else if (distils)
        options->job.distilled_lora = lora;
    else if (options->job.lora_count < LTX2_MAX_LORAS)
        options->loras[options->job.lora_count++] = lora;
    else
        given->wrong = complain("there are too many LoRAs. Give --lora at most %d times", LTX2_MAX_LORAS);
}

static void store_blocks(Given *given, Ltx2Guidance *guidance, Options *options) {
    int *blocks = guidance == &options->job.video_guidance ? options->video_stg_blocks : options->audio_stg_blocks;
    for (int i = 0; i < given->count; i++)
        blocks[i] = (int)whole(given, i);
    guidance->stg_blocks = blocks;
    guidance->stg_block_count = given->count;
}

static void add_chapter(Given *given, const char **list) {
    int count = 0;
    while (list[count])
        count++;
    if (count < MAX_LISTED_CHAPTERS)
        list[count] = given->values[0];
    else
        given->wrong = complain("there are too many chapters. Give %s at most %d times", given->flag->name, count);
}

static void store(Given *given, Options *options) {
    void *field = (char *)options + given->flag->offset;
    Ltx2Job *job = &options->job;
    switch (given->flag->kind) {
    case TEXT: *(const char **)field = text(given); break;
    case SIZE: *(int64_t *)field = positive(given, 0); break;
    case COUNT: *(int *)field = (int)positive(given, 0); break;
    case SEED: *(uint64_t *)field = seed(given); break;
    case NUMBER: *(double *)field = number(given, 0); break;
    case SHARE: *(double *)field = above_zero(given, 0); break;
    case RATE: *(double *)field = rate(given); break;
    case SWITCH: *(bool *)field = true; break;
    case DURATION:
        job->min_seconds = number(given, 0);
        job->max_seconds = above_zero(given, 1);
        break;
    case IMAGE: add_image(given, options); break;
    case TILE:
        job->decode_tile = (Ltx2Tile){positive(given, 0), whole(given, 1), positive(given, 2), whole(given, 3)};
        break;
    case CHAPTER_LIST: add_chapter(given, field); break;
    case WHOLE: *(int *)field = (int)whole(given, 0); break;
    case SCALE: *(Ltx2Scale *)field = (Ltx2Scale){true, number(given, 0)}; break;
    case LORA: store_lora(given, options); break;
    case BLOCKS: store_blocks(given, field, options); break;
    case HEADING: break;
    }
}

// ---- Arguments

static int required_values(const Flag *flag) {
    int count = flag->values[0] != '\0' && flag->values[0] != '[';
    for (const char *letter = flag->values; *letter; letter++)
        count += letter[0] == ' ' && letter[1] != '[';
    return count;
}

static int optional_values(const Flag *flag) {
    return flag->kind == BLOCKS ? MAX_LISTED_BLOCKS : flag->kind == IMAGE || flag->kind == LORA;
}

// A mistyped flag must not become a file's name. A prompt may start with anything.
static bool is_value(const Flag *flag, const char *argument) {
    return is_prompt(flag) ? !find_flag(FOR_LADDER, argument)
                           : strncmp(argument, "--", 2) != 0 && !asks_for_help(argument);
}

// Returns the arguments that are left, or NULL after complaining.
static char **parse_flag(char **arguments, Command command, Options *options) {
    const char *argument = *arguments++, *equals = strchr(argument, '=');
    Given given = {find_flag(command, argument), .values = {"", "", "", ""}};
    if (!given.flag) {
        complain_of_unknown(argument);
        return NULL;
    }
    if (!takes(command, given.flag)) {
        complain("%s is a flag of 'ltx2 %s'. Run that, or leave it out", given.flag->name,
                 takes(FOR_LADDER, given.flag) ? "ladder" : "calibrate");
        return NULL;
    }
    int required = required_values(given.flag), most = required + optional_values(given.flag);
    if (equals)
        given.values[given.count++] = equals + 1;
    while (given.count < most && *arguments && is_value(given.flag, *arguments))
        given.values[given.count++] = *arguments++;
    if (given.count < required || given.count > most) {
        complain("%s takes %s", given.flag->name, required ? given.flag->values : "no value");
        return NULL;
    }
    store(&given, options);
    return given.wrong ? NULL : arguments;
}

static char **parse_run(char **arguments, Ltx2Compare *compare) {
    if (compare->b) {
        complain("compare takes two runs, and '%s' is a third. If a path has spaces, put quotes round it", *arguments);
        return NULL;
    }
    *(compare->a ? &compare->b : &compare->a) = *arguments;
    return arguments + 1;
}

bool parse_options(char **arguments, Command command, Options *options) {
    *options = (Options){.job = ltx2_default_job()};
    options->job.images = options->images;
    options->job.loras = options->loras;
    options->job.with = options->with;
    options->job.without = options->without;
    options->files = arguments; // they move to the front, over the flags that have been read
    while (arguments && *arguments && !options->help) {
        options->help = asks_for_help(*arguments);
        if (command == FOR_COMPARE && **arguments != '-')
            arguments = parse_run(arguments, &options->compare);
        else if (command == FOR_INSPECT && **arguments != '-')
            options->files[options->file_count++] = *arguments++;
        else if (!options->help)
            arguments = parse_flag(arguments, command, options);
    }
    return arguments != NULL;
}
