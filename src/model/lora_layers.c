// A LoRA can be merged, weight += up * down, or run beside its layer, y += up * (down * x). Merging is paid for once,
// and the side path by every token. But merging writes to the weight and rounds it. So it is done where the device has
// a copy of its own, and rounds every activation as much anyway.
#include "model/lora_layers.h"

#include <stdio.h>

#include "runtime/layout.h"

Sockets *new_sockets(Stream *stream, int64_t capacity) {
    Sockets *sockets = host_memory(stream, sizeof *sockets);
    Socket *each = host_memory(stream, capacity * (int64_t)sizeof *each);
    if (!each)
        return NULL;
    *sockets = (Sockets){.each = each, .capacity = capacity};
    return sockets;
}

const Socket *add_socket(Weights layer, int64_t outputs, int64_t inputs, Tensor weight) {
    Stream *stream = layer.stream;
    Sockets *sockets = layer.sockets;
    if (sockets && sockets->count == sockets->capacity)
        fail(stream->error, "%s has more linear layers than were expected", layer.checkpoint->path);
    if (!sockets || !healthy(stream))
        return NULL;
    bool merges = !stream->device->shares_host_memory && stream->precision == BF16 && weight.dtype == BF16;
    Socket *socket = &sockets->each[sockets->count++];
    *socket = (Socket){.outputs = outputs, .inputs = inputs, .weight = merges ? weight : NO_TENSOR};
    snprintf(socket->name, sizeof socket->name, "%.*s", (int)strlen(layer.prefix) - 1, layer.prefix); // without its dot
    return socket;
}

static void add_scaled(Stream *stream, Tensor sum, Tensor term, float gain) {
    LAUNCH(stream, WEIGHTED_SUM, weighted_sum, {sum, {sum, term}, .weights = {1, gain}});
}

static void merge(Stream *stream, const Socket *socket, const Lora *lora, float strength) {
    Scope scope = begin_scope(stream);
    LowRank change = load_low_rank(stream, lora, shape_of_layer(socket));
    if (present(change.down)) {
        int64_t rank = change.down.rows, inputs = change.down.columns;
        Tensor turned = new_tensor(stream, change.down.dtype, inputs, rank);
        COPY(stream, turned, change.down, {inputs, rank, 1}, {rank, 1, inputs});
        add_scaled(stream, socket->weight, linear(stream, change.up, turned, NO_TENSOR), strength * change.gain);
    }
    end_scope(stream, scope);
}

static void attach(Stream *stream, Socket *socket, const Lora *lora, float strength) {
    LowRank change = load_low_rank(stream, lora, shape_of_layer(socket));
    change.gain *= strength;
    if (present(change.down))
        socket->side_paths[socket->side_path_count++] = change;
}

void plug_in(Stream *stream, Sockets *sockets, const Lora *loras, const float *strengths, int count) {
    LowRank *room = sockets && count ? host_memory(stream, sockets->count * count * (int64_t)sizeof *room) : NULL;
    if (!room)
        return;
    for (Socket *socket = sockets->each; socket < sockets->each + sockets->count; socket++, room += count) {
        socket->side_paths = room;
        socket->side_path_count = 0;
        for (int i = 0; i < count; i++)
            if (present(socket->weight) && strengths[i] != sockets->merged[i])
                merge(stream, socket, &loras[i], strengths[i] - sockets->merged[i]);
            else if (!present(socket->weight) && strengths[i] != 0)
                attach(stream, socket, &loras[i], strengths[i]);
    }
    memcpy(sockets->merged, strengths, (size_t)count * sizeof *strengths);
}

Tensor add_side_paths(Stream *stream, const Socket *socket, Tensor x, Tensor y) {
    for (int i = 0; socket && healthy(stream) && i < socket->side_path_count; i++) {
        Scope scope = begin_scope(stream);
        LowRank change = socket->side_paths[i];
        Tensor thin = linear(stream, x, change.down, NO_TENSOR); // [tokens, rank]
        add_scaled(stream, y, linear(stream, thin, change.up, NO_TENSOR), change.gain);
        end_scope(stream, scope);
    }
    return y;
}
