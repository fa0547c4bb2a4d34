// A job that has been checked, with its inputs open. Making one is quick, and is where bad input is refused.
#pragma once

#include "bench/instruments/energy.h"
#include "chapters/chapters.h"
#include "media/clip.h"
#include "media/image.h"
#include "model/tokenizer.h"
#include "setup/encoder_choice.h"
#include "setup/loras.h"
#include "setup/steering.h"

typedef struct {
    Ltx2Job job; // with its defaults filled in; `num_frames` is 0 if the duration head is to decide
    const Chapter *chapter;
    Recipe recipe;
    Device *device, *host;             // the same, if the device is the CPU
    const char *port_path;             // or NULL
    Meter *meter;                      // or NULL
    char why_no_gpu[LTX2_REASON_SIZE]; // see Devices
    Dtype precision;
    Tiling tiling;
    int64_t gpu_bytes; // see Decoding
    Sparsity sparsity;
    ClipPaths outputs;
    EncoderChoice encoder;

    Parts parts;
    Loras loras;
    Steering steering;
    Prompt prompt, negative_prompt;
    Image images[LTX2_MAX_IMAGES];
    int64_t image_bytes; // that they hold for the whole run
    Checkpoint *noise;   // or NULL
} Plan;

// Close it even if this fails.
bool plan_open(Plan *plan, const Ltx2Job *job, Error *error);
// For a plan that will be run with several recipes. They all get the files that the first would choose.
bool plan_open_from(Plan *plan, const Ltx2Job *job, const Recipe *first, Error *error);
void plan_close(Plan *plan);

// A progress report from before the work, which may cancel. `writing` is as in Ltx2Progress.
bool report_loading(const Plan *plan, bool writing, Error *error);

// The least and the most frames that the clip can have. They differ if its length is to be predicted.
int64_t fewest_frames(const Plan *plan);
int64_t most_frames(const Plan *plan);

typedef struct {
    const char *flag, *path;
} NamedPath;

void check_collisions(NamedPath output, const NamedPath *others, int count, Error *error);

// An output may replace neither an input nor another output. `more` are the caller's own, beyond the job's.
void check_overwriting(const Plan *plan, const NamedPath *more, int more_count, Error *error);

Tiling tiling_of(const Ltx2Job *job);
ClipFormat clip_format(const Plan *plan, int64_t frames);
