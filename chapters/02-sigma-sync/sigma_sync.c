// Chapter 2: the host already knows the schedule, so it need not ask the device for it.
#include "pipelines/chapter.h"
#include "pipelines/run.h"

static Sigmas sigmas_from_both_copies(const Sampler *sampler, Tensor schedule, int index) {
    const float *on_host = sampler->schedule.sigmas;
    return (Sigmas){sigmas_of_step(schedule, index), .has_host_copy = true, on_host[index], on_host[index + 1]};
}

static void sigma_sync(Recipe *recipe) {
    recipe->sigmas = (SigmaSeam){sigmas_from_both_copies, .waits = false};
}

static const Flag FLAGS[] = {
    {"--strict", "", AS_SWITCH, JOB(strict), "refuse a chapter that reads from the device in the denoising loop"}, {0}};

static void review(const Run *rehearsal, bool on, Review *review) {
    if (rehearsal->plan->job.strict &&
        rehearsal->counters[STAGE_1].loop_host_syncs + rehearsal->counters[STAGE_2].loop_host_syncs > 0)
        refuse(rehearsal->error,
               "--strict: the host read from the device inside the denoising loop. Add --with sigma-sync");
}

const Chapter sigma_sync_chapter = {2,          "sigma-sync", .builds_on = "eager", SAME_BYTES,
                                    sigma_sync, FLAGS,        .review = review};
