// Chapter 3: the prompt's mask is the same in every block, so it is converted once for each forward pass.
#include "bench/instruments/report.h"
#include "chapters/01-eager/eager.h"
#include "pipelines/chapter.h"

static Tensor already_converted(Stream *stream, Tensor bias) {
    return bias;
}

static void prompt_mask(Recipe *recipe) {
    recipe->seams.prompt_mask = (PromptMaskSeam){.prepare = PROMPT_MASK_PER_CALL.bias, .bias = already_converted};
}

static void report(const Run *run, bool on, Ltx2Report *report) {
    const Counters *first = &run->counters[STAGE_1];
    REPORT_COUNTER(report, prompt_mask_launches_per_forward,
                   named_count(first, "prompt_mask_launches").value / first->forwards);
}

const Chapter prompt_mask_chapter = {3,          "prompt-mask", .builds_on = "sigma-sync",
                                     SAME_BYTES, prompt_mask,   .report = report};
