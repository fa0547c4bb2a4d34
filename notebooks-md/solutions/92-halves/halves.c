// Exercise 5.3: each sublayer's update is added to x in two halves.
#include "chapters/01-eager/eager.h"

static void add_in_halves(Stream *stream, Tensor x, Tensor update, PerToken gate) {
    affine(stream, update, 0.5f, 0);
    MODULATION_EXPANDED.add_gated(stream, x, update, gate);
    MODULATION_EXPANDED.add_gated(stream, x, update, gate);
}

static void halves(Recipe *recipe) {
    recipe->seams.modulation = MODULATION_EXPANDED;
    recipe->seams.modulation.add_gated = add_in_halves;
}

const Chapter halves_chapter = {92, "halves", .builds_on = "eager", SAME_BYTES, halves};
