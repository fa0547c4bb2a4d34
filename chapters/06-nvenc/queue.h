// A bounded queue of frames, and the thread that empties it into write_frame(). The sticky error is not made for two
// threads, so this one has its own, which queue_wait() passes on.
#pragma once

#include <pthread.h>

#include "pipelines/delivery.h"

// The decoders finish 40 or 56 frames at once with their default tiles, and should not have to wait for any of them.
enum { QUEUE_FRAMES = 56 };

typedef struct {
    Run *run;
    pthread_t thread;

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t changed;
    Frame frames[QUEUE_FRAMES]; // frame i is at i % QUEUE_FRAMES
    int64_t pushed, consumed;
    bool stopping;
    Error failure;
} FrameQueue;

// If this succeeds, the queue must stay where it is until queue_stop().
bool queue_start(FrameQueue *queue, Run *run, Error *error);

// Waits until `count` frames have been consumed in all, but only for a moment. Returns how many have been.
int64_t queue_wait(FrameQueue *queue, int64_t count, Error *error);

// There must be room. What the frame points to is the thread's until it has been consumed.
void queue_push(FrameQueue *queue, Frame frame);

// Lets the thread finish the frame that it has, and drops the rest.
void queue_stop(FrameQueue *queue);
