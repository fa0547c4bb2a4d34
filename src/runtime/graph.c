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

void end_capture(Stream *stream) {
    Graph *graph = stream->capture;
    stream->capture = NULL;
    stream->counters = graph->outer;
    stream->place = graph->outer_place;
    if (healthy(stream) && stream->device->build_graph && !stream->watcher) { // which must see between the ops
        graph->native = stream->device->build_graph(stream->device, graph->ops, graph->count, stream->error);
        graph->declined = !graph->native;
    }
}

// What the model counted while it was being recorded happens again in every replay.
static void count_again(Counters *counters, const Counters *once) {
    counters->forwards += once->forwards;
    counters->layers += once->layers;
    counters->prompt_mask_launches += once->prompt_mask_launches;
    counters->modulation_copies += once->modulation_copies;
    counters->modulation_copies_in_layers += once->modulation_copies_in_layers;
    for (SparseOffer declined = SPARSE_TAKEN + 1; declined < SPARSE_OFFERS; declined++)
        counters->sparse_offers[declined] += once->sparse_offers[declined];
    for (QuantizedKernel kernel = 0; kernel < QUANTIZED_KERNELS; kernel++)
        if (once->quantized_attention[kernel].declined > 0) {
            counters->quantized_attention[kernel].declined += once->quantized_attention[kernel].declined;
            counters->quantized_attention[kernel].why_declined = once->quantized_attention[kernel].why_declined;
        }
    counters->mask_bytes = larger(counters->mask_bytes, once->mask_bytes);
    counters->peak_bytes = larger(counters->peak_bytes, once->peak_bytes);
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

void free_graph(Stream *stream, Graph *graph) {
    if (graph->native)
        stream->device->free_graph(stream->device, graph->native);
    free(graph->ops);
    free(graph->places);
}
