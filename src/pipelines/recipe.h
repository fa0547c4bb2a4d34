// A recipe is every decision that a chapter may change: the model's seams, and the pipeline's below. Chapter 1
// fills all of it, and each later chapter replaces one part.
#pragma once

#include "ltx2.h"
#include "sampling/sampler.h"

// Where a step's sigmas come from. `schedule` is the copy on the device.
typedef struct {
    Sigmas (*of_step)(const Sampler *sampler, Tensor schedule, int index);
    bool waits; // for the device
} SigmaSeam;

// Takes a clip's frames in order, each F32 [height * width, 3] in [0, 1] on the device, and delivers them to the run.
typedef struct FrameSink FrameSink;
struct FrameSink {
    void (*take)(FrameSink *sink, Tensor frame);
    void (*finish)(FrameSink *sink); // always called, even after a failure
    void (*check)(FrameSink *sink);  // optional: called now and then until finish, and may fail the run
};

typedef struct {
    bool off;
    Grid size, overlap; // in frames and pixels. A size of 0 asks for the decoder's default
} Tiling;

typedef struct {
    Stream *stream;
    const Seams *seams;
    const Checkpoint *vae;
    Tensor latent;
    Tiling tiling;
    Noise *noise;
    FrameSink *sink;
    int64_t chunk;     // the frames that a decoder without tiles finishes at a time; 0 lets it choose
    int64_t gpu_bytes; // that were free when the job began, or 0
} Decoding;

// What becomes of files that are quantized already. Their layers run in 8 bits with any recipe that takes them.
typedef enum { INT8_FILES_LAST, INT8_FILES_FIRST, INT8_FILES_NEVER } Int8Files;

typedef struct Run Run;

typedef struct {
    Seams seams;
    SigmaSeam sigmas;
    void (*denoise)(const Sampler *sampler, SigmaSeam sigmas); // takes every step of the schedule
    void (*decode)(const Decoding *decoding);                  // gives every frame to the sink
    FrameSink *(*open_sink)(Run *run); // it lasts until the caller's scope ends; NULL to decode nothing
    bool has_no_tiles;                 // `decode` reads the chunk, and not the tiling
    bool converts_on_device;           // the sink makes YUV there, so NVENC can take it
    Int8Files int8_files;              // when a folder has both kinds
    bool skips_blocks;                 // of keys, as the plan's Sparsity says

    const char *chapters[LTX2_MAX_CHAPTERS]; // the names of those that made it, for the report alone
    int chapter_count;
} Recipe;
