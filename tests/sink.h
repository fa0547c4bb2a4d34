// Runs a chapter's frame sink alone, on frames of noise.
#pragma once

#include "media.h"
#include "pipelines/run.h"

enum { SINK_SIDE = 64, SINK_FRAMES = 129 }; // enough to go twice round chapter 6's queue

// A job that writes a lossless out/clip.mp4, if this build can, in the test's folder.
Ltx2Job sink_job(const char *chapter);

typedef struct {
    Error error;
    int64_t frames_taken, host_frame_bytes;
    const char *digest, *encoder, *reason;
} Delivery;

// Frame `damaged` holds a NaN; -1 means none.
Delivery feed_sink(const Plan *plan, int64_t damaged);
Delivery deliver(Ltx2Job job);

// The SHA-256 of the planes that an MP4 decodes to.
const char *decoded_digest(const char *path);
