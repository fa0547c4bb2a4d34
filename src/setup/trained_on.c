#include "setup/plan.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/text.h"
#include "setup/job.h"
#include "weights/config.h"

static Config training_of(const Checkpoint *transformer, Error *error) {
    return (Config){json_at(transformer->metadata, "trained_on"), transformer, error};
}

static Grid clip_size(Config size) {
    return grid_of(config_size(size, "frames"), config_size(size, "height"), config_size(size, "width"));
}

void take_trained_size(const Checkpoint *transformer, const Ltx2Job *given, Ltx2Job *job, Error *error) {
    Config training = training_of(transformer, error);
    if (!training.node)
        return;
    Grid size = clip_size(config_in(training, "default_size"));
    job->height = given->height ? given->height : size.height;
    job->width = given->width ? given->width : size.width;
    if (given->num_frames == 0 && given->max_seconds == 0 && !given->duration_head_path)
        job->num_frames = size.frames;
    check_size(job, error);
}

typedef struct {
    char text[256];
} Phrase;

static void add_size(Phrase *phrase, const char *joint, Grid size, double frame_rate) {
    APPEND(phrase->text, "%s%" PRId64 "x%" PRId64 " with %" PRId64 " frames at %g fps", phrase->text[0] ? joint : "",
           size.width, size.height, size.frames, frame_rate);
}

static bool knows_word(Config training, const char *word, size_t length) {
    const cJSON *known;
    cJSON_ArrayForEach(known, json_at(training.node, "words")) {
        if (cJSON_IsString(known) && strlen(known->valuestring) == length &&
            strncasecmp(known->valuestring, word, length) == 0)
            return true;
    }
    return false;
}

#define MARKS ".,;:!?\"'()-"

// The tokenizer has one token for each word as training wrote it, and spells anything else out in bytes.
static bool is_spelled_out(const char *prompt, int64_t tokens) {
    int64_t expected = 1; // the BOS
    for (const char *at = prompt; *at; at++) {
        bool starts_word = !strchr(" \t\r\n" MARKS, *at) && (at == prompt || strchr(" \t\r\n" MARKS, at[-1]));
        expected += starts_word || strchr(MARKS, *at);
    }
    return tokens > expected;
}

// The first few of them.
static Phrase new_words(Config training, const char *prompt) {
    enum { MOST_WORDS = 4, LONGEST = 32 };
    const char *const between = " \t\r\n" MARKS;
    Phrase words = {""};
    prompt += strspn(prompt, between);
    for (int listed = 0; *prompt && listed < MOST_WORDS; prompt += strspn(prompt, between)) {
        size_t length = strcspn(prompt, between);
        if (!knows_word(training, prompt, length))
            APPEND(words.text, "%s'%.*s'", listed++ ? ", " : "", length < LONGEST ? (int)length : LONGEST, prompt);
        prompt += length;
    }
    return words;
}

void note_what_is_unlearned(const Checkpoint *transformer, const Ltx2Job *job, int64_t tokens, Error *error) {
    Config training = training_of(transformer, error);
    const char *summary = cJSON_GetStringValue(json_at(training.node, "summary"));
    if (!summary)
        return;
    Phrase unlearned = new_words(training, job->prompt), sizes = {""};
    if (!unlearned.text[0] && is_spelled_out(job->prompt, tokens))
        unlearned = (Phrase){"this wording: write in lower case, and start with 'a'"};
    Grid wanted = grid_of(job->num_frames, job->height, job->width);
    float frame_rate = config_number(training, "frame_rate");
    bool knows_size = false;
    for (int i = 0; i < config_length(training, "sizes", 64); i++) {
        Grid size = clip_size(config_item(config_in(training, "sizes"), i));
        knows_size |= same_grid(size, wanted) && frame_rate == (float)job->frame_rate;
        add_size(&sizes, " and ", size, frame_rate);
    }
    if (!knows_size)
        add_size(&unlearned, ", nor ", wanted, job->frame_rate);
    if (unlearned.text[0] && !failed(error))
        warn(job, "this model never learned %s. %s It was trained at %s", unlearned.text, summary, sizes.text);
}
