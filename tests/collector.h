// A frame sink that keeps a decoder's frames in one clip on the device.
#pragma once

#include "harness.h"
#include "pipelines/chapter.h"

typedef struct {
    FrameSink sink;
    Stream *stream;
    Tensor clip;
    int64_t frames;
} Collector;

static inline void collect(FrameSink *sink, Tensor frame) {
    Collector *collector = (Collector *)sink;
    ck_assert_int_lt(collector->frames, collector->clip.grid.frames);
    copy_into(collector->stream, frames_of(collector->clip, collector->frames++, 1), frame);
}
