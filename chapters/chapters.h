// The chapters in order. Each is a function that changes one part of the recipe of those before it.
#pragma once

#include "pipelines/recipe.h"

// What a chapter claims of its clip, beside that of the chapter before it. The ladder's gate holds it to this.
typedef enum { SAME_BYTES, CLOSER_TO_EXACT, ANOTHER_LOOK } Promise;

typedef struct {
    int number;
    Promise promise;
    const char *name;
    void (*apply)(Recipe *recipe);
} Chapter;

void sigma_sync(Recipe *recipe);
void prompt_mask(Recipe *recipe);
void split_attention(Recipe *recipe);
void fused_decode(Recipe *recipe);
void nvenc(Recipe *recipe);
void no_copies(Recipe *recipe);
void graph_replay(Recipe *recipe);
void whole_frame(Recipe *recipe);
void int8_weights(Recipe *recipe);
void int8_attention(Recipe *recipe);
void fp4_attention(Recipe *recipe);
void sparse_attention(Recipe *recipe);

// By number or name; NULL gives the default. NULL with the error set if there is no such chapter.
const Chapter *find_chapter(const char *text, Error *error);

const Chapter *last_chapter(void);
const Chapter *last_exact_chapter(void); // that still makes the bytes of chapter 1

// The chapters up to `last`, plus those in `with` and less those in `without`. Each list ends in NULL, or is NULL.
Recipe recipe_for(const Chapter *last, const char *const *with, const char *const *without, Error *error);
