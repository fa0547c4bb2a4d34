// Chapter 2: the host already knows the schedule, so it need not ask the device for it.
#include "chapters/chapters.h"

static Sigmas sigmas_from_both_copies(const Sampler *sampler, Tensor schedule, int index) {
    const float *on_host = sampler->schedule.sigmas;
    return (Sigmas){sigmas_of_step(schedule, index), .has_host_copy = true, on_host[index], on_host[index + 1]};
}

void sigma_sync(Recipe *recipe) {
    recipe->sigmas = (SigmaSeam){sigmas_from_both_copies, .waits = false};
}
