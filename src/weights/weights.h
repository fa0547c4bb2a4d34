// Puts a checkpoint's weights on a stream's device. They stay there until the scope that loaded them ends.
#pragma once

#include "runtime/stream.h"
#include "weights/config.h"

enum { MAX_NAME = 192 };

typedef struct Sockets Sockets;

// A place in a checkpoint's tree of names.
typedef struct {
    Stream *stream;
    const Checkpoint *checkpoint;
    char prefix[MAX_NAME];
    Sockets *sockets; // lists the linear layers that are loaded from here, for LoRAs; or NULL
} Weights;

Weights weights_of(Stream *stream, const Checkpoint *checkpoint, const char *name);
Weights within(Weights parent, const char *format, ...) PRINTF_LIKE(2);

const StoredTensor *find_stored(Weights weights, const char *leaf); // in the file, unchecked; or NULL

// The weight as a matrix of its first axis by all the others; a vector is one row. It must have exactly this shape.
Tensor load_weight(Weights weights, const char *name, Shape shape);

// How ComfyUI says that a layer was quantized, for cJSON_Delete(). NULL if it has no such tensor, or that is not JSON.
cJSON *read_comfy_quant(Weights layer);
const cJSON *comfy_setting(const cJSON *settings, const char *key); // or NULL

// A weight of an FP8 file as it is stored, at a byte for each value. `load_weight` widens one at once.
typedef struct {
    Tensor codes, scale; // see WidenFp8Op
} Fp8Weight;

bool is_fp8(Weights weights, const char *name);
Fp8Weight load_fp8(Weights weights, const char *name, Shape shape);
Tensor widen_fp8(Stream *stream, Fp8Weight weight); // to the stream's precision

// Some rows of a large table, in the stream's precision. The rest is never read.
Tensor load_rows(Weights weights, const char *name, Shape shape, const int32_t *rows, int64_t count);
