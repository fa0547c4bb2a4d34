// Exercise 7.1: the prompt's mask and the guides' are prepared once a stage, ahead of the loop.
#include "bench/instruments/report.h"

static _Thread_local Tensor guide_mask; // of the stage that this thread is running

static Tensor reuse_guide_mask(Stream *stream, const Guides *guides) {
    return guide_mask;
}

static Tensor reuse_mask(Stream *stream, Tensor prepared) {
    count_up(stream->counters, "masks_reused", 1);
    return prepared;
}

static void denoise_after_hoisting(const Sampler *given, SigmaSeam sigmas) {
    Stream *stream = given->stream;
    Seams seams = *given->seams; // copies, since the next stage needs the originals
    Contexts contexts = *given->contexts;
    for (Context *each = contexts.of[POSITIVE]; each < contexts.of[POSITIVE] + MODALITIES; each++)
        each->mask = seams.prompt_mask.prepare(stream, each->mask);
    seams.prompt_mask.prepare = reuse_mask;
    if (given->tokens[VIDEO].guides.count > 0)
        guide_mask = seams.guides.prepare(stream, &given->tokens[VIDEO].guides);
    seams.guides.prepare = reuse_guide_mask;

    Sampler sampler = *given;
    sampler.seams = &seams;
    sampler.contexts = &contexts;
    recipe_for(find_chapter("whole-frame", stream->error), NULL, NULL, stream->error).denoise(&sampler, sigmas);
}

static void hoist(Recipe *recipe) {
    recipe->denoise = denoise_after_hoisting;
}

static void report(const Run *run, bool on, Ltx2Report *report) {
    report_count(report, "masks_reused", total_count(run, "masks_reused").value);
}

const Chapter hoist_chapter = {99, "hoist", .builds_on = "whole-frame", SAME_BYTES, hoist, .report = report};
