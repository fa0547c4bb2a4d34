// A graph: launches that are recorded once, in place of being run, and can then be replayed by one call.
//
// A replay uses the addresses of the capture. So whatever is made after the capture must be dead by each replay, or
// the graph's own temporaries, which the arena thinks are free, will overwrite it.
#pragma once

#include "runtime/stream.h"

struct Graph {
    Op *ops;
    int64_t count, capacity;
    OpPlace *places; // of each op, if the stream has a watcher
    int64_t place_capacity;
    OpPlace outer_place;       // where the stream was before the capture
    Counters counters, *outer; // of the capture, and those that it stood in for
    void *native;              // the device's own form, if it has one
    bool declined;             // the device has such a form, and could not make this one
};

// The graph must stay where it is from begin_capture to free_graph.
void begin_capture(Stream *stream, Graph *graph);
void end_capture(Stream *stream);
void replay(Stream *stream, const Graph *graph);
void free_graph(Stream *stream, Graph *graph);

// The device's graphs from earlier jobs. A stream that has a cache builds none that is in it, and frees its own into
// it.
typedef struct {
    Op *ops;
    int64_t count;
    void *native;
} KeptGraph;

struct GraphCache {
    KeptGraph each[8]; // the oldest first. A job has two stages, each with up to four kinds of step
    int count;
};

void empty_graph_cache(GraphCache *cache, Device *device);

void add_to_graph(Stream *stream, const Op *op); // for launch
