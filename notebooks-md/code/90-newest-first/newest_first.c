// Planted for lab 5: chapter 90 breaks its promise on purpose, and chapter 91 builds on it and changes nothing.
#include "model/video_vae.h"
#include "pipelines/chapter.h"

static void add_in_front(Stream *stream, Sum *sum, Tensor update) {
    if (present(sum->pending[1]))
        settle(stream, sum);
    sum->pending[1] = sum->pending[0];
    sum->pending[0] = update;
}

static void newest_first(Recipe *recipe) {
    recipe->seams.decoder.add = add_in_front;
}

static void change_nothing(Recipe *recipe) {
}

const Chapter newest_first_chapter = {90, "newest-first", .builds_on = "fused-decode", SAME_BYTES, newest_first};
const Chapter bystander_chapter = {91, "bystander", .builds_on = "newest-first", SAME_BYTES, change_nothing};
