#include "setup/plan.h"

#include <stdio.h>
#include <string.h>

#include "setup/job.h"

static const char ASKED[] = "--encoder asked for it";

static EncoderChoice because(VideoRoute route, const char *reason) {
    EncoderChoice choice = {.route = route};
    snprintf(choice.reason, sizeof choice.reason, "%.*s", (int)sizeof choice.reason - 1, reason);
    return choice;
}

// A dry run has no card to ask, so it counts NVENC's route only when it is told to.
static bool nvenc_can_run(const Ltx2Job *job, const Recipe *recipe, ClipFormat format, bool forced, Error *why_not) {
    bool pretends = forced && strcmp(job->device, "dry") == 0;
    if (!pretends && strcmp(job->device, "cuda") != 0)
        return fail(why_not, "NVENC takes frames from --device cuda, and these are on %s", job->device);
    if (forced && recipe->why_on_host)
        return fail(why_not, "%s", recipe->why_on_host);
    return pretends || clip_check_nvenc(&format, why_not);
}

EncoderChoice choose_encoder(const Ltx2Job *job, const Recipe *recipe, ClipFormat format, Error *error) {
    bool forced = strcmp(job->encoder, "auto") != 0;
    if (!job->output_path) {
        if (forced || job->lossless)
            warn(job, "%s has no effect without --output-path", forced ? "--encoder" : "--lossless");
        return because(X264_FROM_HOST, "");
    }
    if (strcmp(job->encoder, "libx264") == 0)
        return because(X264_FROM_HOST, ASKED);

    Error why_not = {0};
    if (nvenc_can_run(job, recipe, format, forced, &why_not))
        return forced ? because(NVENC_ONLY, ASKED) : because(NVENC_OR_X264, "the GPU has NVENC");
    if (forced)
        refuse(error, "--encoder h264_nvenc cannot work: %s. Leave it out, and libx264 is used", why_not.message);
    return because(X264_FROM_HOST, why_not.message);
}

EncoderChoice encoder_for(const Recipe *recipe, const EncoderChoice *choice) {
    return choice->route == X264_FROM_HOST || !recipe->why_on_host ? *choice
                                                                   : because(X264_FROM_HOST, recipe->why_on_host);
}
