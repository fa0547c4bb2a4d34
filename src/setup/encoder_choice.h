// Which encoder makes the MP4's pictures, and why. It is settled before the long work, by trying NVENC.
#pragma once

#include "ltx2.h"
#include "media/clip.h"
#include "pipelines/recipe.h"

typedef struct {
    VideoRoute route;
    char reason[LTX2_REASON_SIZE];
} EncoderChoice;

// Refuses an --encoder that cannot work.
EncoderChoice choose_encoder(const Ltx2Job *job, const Recipe *recipe, ClipFormat format, Error *error);

// The choice as it holds for one recipe: a plan may be run with several, and only some leave the planes on the device.
EncoderChoice encoder_for(const Recipe *recipe, const EncoderChoice *choice);
