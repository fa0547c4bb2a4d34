// How LoRAs reach a loaded model. Each of its linear layers has a socket, and each stage plugs its own LoRAs in, so the
// model is loaded once and never copied.
#pragma once

#include "weights/lora.h"

enum { MAX_PLUGS = 17 };

typedef struct {
    char name[MAX_NAME];
    int64_t outputs, inputs;
    Tensor weight; // absent unless a change may be added to it
    LowRank *side_paths;
    int side_path_count;
} Socket;

struct Sockets {
    Socket *each;
    int64_t count, capacity;
    float merged[MAX_PLUGS]; // the strength of each LoRA that is in the weights already
};

// They last until the caller's scope ends. NULL after a failure.
Sockets *new_sockets(Stream *stream, int64_t capacity);

// For the layer whose tensors are at `layer`; NULL if its model takes no LoRA. `weight` is absent if it is quantized.
const Socket *add_socket(Weights layer, int64_t outputs, int64_t inputs, Tensor weight);

static inline LayerShape shape_of_layer(const Socket *socket) {
    return (LayerShape){socket->name, socket->outputs, socket->inputs};
}

// Makes the model act with these strengths, until the caller's scope ends. Every call has the same LoRAs, and there
// must be another before the model is used again.
void plug_in(Stream *stream, Sockets *sockets, const Lora *loras, const float *strengths, int count);

// Adds to `y`, which the layer made from x, what its unmerged LoRAs make of x. `socket` may be NULL.
Tensor add_side_paths(Stream *stream, const Socket *socket, Tensor x, Tensor y);
