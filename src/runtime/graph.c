#include "runtime/graph.h"

#include <stdlib.h>

#include "runtime/numbers.h"

void begin_capture(Stream *stream, Graph *graph) {
    *graph = (Graph){.outer_place = stream->place, .outer = stream->counters};
    stream->capture = graph;
    stream->counters = &graph->counters;
}

void add_to_graph(Stream *stream, const Op *op) {
    Graph *graph = stream->capture;
    if (stream->watcher && MAKE_ROOM(stream->error, graph->places, graph->count, graph->place_capacity))
        graph->places[graph->count] = stream->place;
    if (MAKE_ROOM(stream->error, graph->ops, graph->count, graph->capacity))
        graph->ops[graph->count++] = *op;
}

// ---- Keeping graphs. A list of ops says everything that its graph does, so an equal list can have the same graph.

static void free_kept(Device *device, KeptGraph kept) {
    if (kept.native)
        device->free_graph(device, kept.native);
    free(kept.ops);
}

static KeptGraph take_out(GraphCache *cache, int index) {
    KeptGraph kept = cache->each[index];
    memmove(cache->each + index, cache->each + index + 1, (size_t)(--cache->count - index) * sizeof kept);
    return kept;
}

static void *take_kept(GraphCache *cache, const Graph *graph) {
    for (int i = 0; cache && i < cache->count; i++) {
        bool same = cache->each[i].count == graph->count;
        for (int64_t op = 0; same && op < graph->count; op++)
            same = same_op(&cache->each[i].ops[op], &graph->ops[op]);
        if (same) {
            free(cache->each[i].ops);
            return take_out(cache, i).native;
        }
    }
    return NULL;
}

void empty_graph_cache(GraphCache *cache, Device *device) {
    while (cache->count > 0)
        free_kept(device, take_out(cache, 0));
}

void free_graph(Stream *stream, Graph *graph) {
    KeptGraph done = {graph->ops, graph->count, graph->native};
    GraphCache *cache = done.native ? stream->graphs : NULL;
    if (cache && cache->count == COUNT(cache->each))
        free_kept(stream->device, take_out(cache, 0));
    if (cache)
        cache->each[cache->count++] = done;
    else
        free_kept(stream->device, done);
    free(graph->places);
}

// ---- Replaying

void end_capture(Stream *stream) {
    Graph *graph = stream->capture;
    stream->capture = NULL;
    stream->counters = graph->outer;
    stream->place = graph->outer_place;
    if (!healthy(stream) || !stream->device->build_graph || stream->watcher) // which must see between the ops
        return;
    graph->native = take_kept(stream->graphs, graph);
    if (graph->native)
        return;
    graph->native = stream->device->build_graph(stream->device, graph->ops, graph->count, stream->error);
    graph->declined = !graph->native;
    stream->counters->graphs_built += !graph->declined;
}

// What the model counted while it was being recorded happens again in every replay.
static void count_again(Counters *counters, const Counters *once) {
    counters->forwards += once->forwards;
    counters->layers += once->layers;
    counters->fast_attention_calls += once->fast_attention_calls;
    counters->slow_attention_calls += once->slow_attention_calls;
    counters->why_slow = once->why_slow ? once->why_slow : counters->why_slow;
    counters->mask_bytes = larger(counters->mask_bytes, once->mask_bytes);
    counters->peak_bytes = larger(counters->peak_bytes, once->peak_bytes);
    for (const NamedCount *count = once->named; count->name; count++)
        count_why(counters, count->name, count->value, count->why);
}

// The stage and the step are those of the replay, and the rest of the place is as it was recorded.
static void show_to_watcher(const Stream *stream, const Graph *graph, int64_t index) {
    OpPlace where = graph->places[index];
    memcpy(where.at, stream->place.at, AT_PART * sizeof *where.at);
    stream->watcher->see(stream->watcher, stream, &graph->ops[index], &where);
}

void replay(Stream *stream, const Graph *graph) {
    Device *device = stream->device;
    stream->counters->host_launches += graph->declined ? graph->count : 1;
    count_again(stream->counters, &graph->counters);
    if (healthy(stream) && graph->native)
        device->launch_graph(device, graph->native, stream->error);
    for (int64_t i = 0; i < graph->count && healthy(stream); i++) {
        count_op(stream->counters, &graph->ops[i]);
        if (!graph->native)
            device->launch(device, &graph->ops[i], stream->error);
        if (stream->watcher)
            show_to_watcher(stream, graph, i);
        if (stream->after_launch && (!graph->native || i == graph->count - 1))
            stream->after_launch(stream->context);
    }
}
