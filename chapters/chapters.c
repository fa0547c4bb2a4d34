#include "chapters/chapters.h"

#include <stdio.h>

#include "chapters/01-eager/eager.h"
#include "runtime/numbers.h"
#include "runtime/text.h"

static const Chapter CHAPTERS[] = {
    {1, SAME_BYTES, "eager", eager},
    {2, SAME_BYTES, "sigma-sync", sigma_sync},
    {3, SAME_BYTES, "prompt-mask", prompt_mask},
    {4, SAME_BYTES, "split-attention", split_attention},
    {5, SAME_BYTES, "fused-decode", fused_decode},
    {6, SAME_BYTES, "nvenc", nvenc},
    {7, SAME_BYTES, "no-copies", no_copies},
    {8, SAME_BYTES, "graph-replay", graph_replay},
    {9, CLOSER_TO_EXACT, "whole-frame", whole_frame},
    {10, ANOTHER_LOOK, "int8-weights", int8_weights},
    {11, ANOTHER_LOOK, "int8-attention", int8_attention},
    {12, ANOTHER_LOOK, "fp4-attention", fp4_attention},
    {13, ANOTHER_LOOK, "sparse-attention", sparse_attention},
};

_Static_assert(COUNT(CHAPTERS) <= LTX2_MAX_CHAPTERS, "a report names every chapter that was on");

const Chapter *last_chapter(void) {
    return &CHAPTERS[COUNT(CHAPTERS) - 1];
}

// A chapter builds on all those before it, so what holds for a clip is the weakest of their promises.
static const Chapter *last_before(Promise weaker) {
    const Chapter *chapter = CHAPTERS;
    while (chapter < last_chapter() && chapter[1].promise < weaker)
        chapter++;
    return chapter;
}

const Chapter *last_exact_chapter(void) {
    return last_before(CLOSER_TO_EXACT);
}

// To trade the picture for speed is for the user to choose.
static const Chapter *default_chapter(void) {
    return last_before(ANOTHER_LOOK);
}

const Chapter *find_chapter(const char *text, Error *error) {
    if (!text)
        return default_chapter();
    char known[512] = "";
    for (const Chapter *chapter = CHAPTERS; chapter < CHAPTERS + COUNT(CHAPTERS); chapter++) {
        char number[16];
        snprintf(number, sizeof number, "%d", chapter->number);
        if (strcmp(text + strspn(text, "0"), number) == 0 || strcmp(text, chapter->name) == 0)
            return chapter;
        APPEND(known, "%s%s (%s)", known[0] ? ", " : "", number, chapter->name);
    }
    refuse(error, "there is no chapter '%s'. Choose by number or name from %s", text, known);
    return NULL;
}

static bool is_listed(const Chapter *chapter, const char *const *names, Error *error) {
    bool listed = false;
    for (; names && *names; names++)
        listed |= find_chapter(*names, error) == chapter;
    return listed;
}

Recipe recipe_for(const Chapter *last, const char *const *with, const char *const *without, Error *error) {
    Recipe recipe = {0};
    for (const Chapter *chapter = CHAPTERS; chapter < CHAPTERS + COUNT(CHAPTERS); chapter++) {
        bool added = is_listed(chapter, with, error), left_out = is_listed(chapter, without, error);
        if (left_out && chapter == CHAPTERS)
            refuse(error, "--without %s cannot work: chapter 1 is the pipeline that the others change", chapter->name);
        if (left_out && added)
            refuse(error, "%s is named by both --with and --without. Drop one", chapter->name);
        if (added || (chapter <= last && !left_out)) {
            chapter->apply(&recipe);
            recipe.chapters[recipe.chapter_count++] = chapter->name;
        }
        if (left_out && chapter->apply == int8_weights)
            recipe.int8_files = INT8_FILES_NEVER;
    }
    return recipe;
}
