// Planted for lab 4, with a waste on purpose. It prepares for a library whose attention can find a head within a row
// only in bf16. Chapter 4's code stands in for that library.
#include "chapters/01-eager/eager.h"

static GuideSeam library(void) {
    return recipe_for(find_chapter("split-attention", &(Error){0}), NULL, NULL, &(Error){0}).seams.guides;
}

static void attend_by_library(Stream *stream, AttentionOp op, const VideoAttention *call) {
    Tensor out = op.out;
    if (!op.heads_first && op.q.dtype != BF16) {
        op.q = HEADS_COPIED.split(stream, op.q, op.heads);
        op.k = HEADS_COPIED.split(stream, op.k, op.heads);
        op.v = HEADS_COPIED.split(stream, op.v, op.heads);
        op.out = new_like(stream, op.q);
        op.heads_first = true;
    }
    library().attend(stream, op, call);
    if (op.out.data != out.data)
        copy_into(stream, out, HEADS_COPIED.merge(stream, op.out, op.heads));
}

static void use_library(Recipe *recipe) {
    recipe->seams.guides = (GuideSeam){library().prepare, attend_by_library};
}

const Chapter library_chapter = {90, "library", .builds_on = "whole-frame", SAME_BYTES, use_library};
