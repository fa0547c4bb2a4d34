// A LoRA can be merged, weight += up * down, or run beside its layer, y += up * (down * x). Merging is paid for once,
// and the side path by every token. But merging writes to the weight and rounds it. So it is done where the device has
// a copy of its own, and rounds every activation as much anyway.
#include "model/lora_layers.h"

#include "runtime/compute.h"
#include "runtime/text.h"

LoraLayers *new_lora_layers(Stream *stream, const Checkpoint *model, int64_t capacity) {
    LoraLayers *layers = host_memory(stream, sizeof *layers);
    LoraLayer *each = host_memory(stream, capacity * (int64_t)sizeof *each);
    if (!each)
        return NULL;
    *layers = (LoraLayers){.each = each, .capacity = capacity, .model = model};
    return layers;
}

const LoraLayer *list_lora_layer(Weights layer, int64_t outputs, int64_t inputs, WeightSlot weight) {
    Stream *stream = layer.stream;
    LoraLayers *layers = layer.lora_layers;
    if (layers && layers->count == layers->capacity)
        fail(stream->error, "%s has more linear layers than were expected", layer.checkpoint->path);
    if (!layers || !healthy(stream))
        return NULL;
    LoraLayer *listed = &layers->each[layers->count++];
    *listed = (LoraLayer){.outputs = outputs, .inputs = inputs};
    if (!stream->device->shares_host_memory && stream->precision == BF16 && weight.tensor.dtype == BF16)
        listed->merged = weight;
    snprintf(listed->name, sizeof listed->name, "%.*s", (int)strlen(layer.prefix) - 1, layer.prefix); // without its dot
    return listed;
}

static void add_scaled(Stream *stream, Tensor sum, Tensor term, float gain) {
    LAUNCH(stream, WEIGHTED_SUM, weighted_sum, {sum, {sum, term}, .weights = {1, gain}});
}

// ---- Merged

uint64_t merged_version(const Loras *loras, Dtype precision, int stage) {
    uint64_t hash = precision;
    for (int i = 0; i < loras->count; i++)
        for (int so_far = 0; so_far < stage; so_far++)
            hash = hash_bytes(hash ^ lora_identity(&loras->each[i]), &loras->strengths[so_far][i], sizeof(float));
    return hash_text(hash, "merged");
}

uint64_t second_copies_identity(const Checkpoint *model) {
    return hash_text(identity_of(model), "stage 2");
}

static void merge_one(Stream *stream, const LoraLayer *layer, const Lora *lora, float strength) {
    Scope scope = begin_scope(stream);
    LowRank change = load_low_rank(passing_through(weights_of(stream, lora->file, "")), lora, shape_of_layer(layer));
    int64_t rank = change.down.rows, inputs = change.down.columns;
    Tensor turned = new_tensor(stream, change.down.dtype, inputs, rank);
    COPY(stream, turned, change.down, {inputs, rank, 1}, {rank, 1, inputs});
    add_scaled(stream, layer->merged.tensor, linear(stream, change.up, turned, NO_TENSOR), strength * change.gain);
    end_scope(stream, scope);
}

// Stage 2 adds only the difference from stage 1's strengths.
static void merge(Stream *stream, LoraLayer *layer, const Loras *loras, int stage, uint64_t version,
                  Residency *second_copies) {
    float added[MAX_LORAS];
    bool changes = false;
    for (int i = 0; i < loras->count; i++) {
        added[i] = loras->strengths[stage - 1][i] - (stage == 2 ? loras->strengths[0][i] : 0);
        added[i] = added[i] != 0 && lora_changes(&loras->each[i], layer->name) ? added[i] : 0;
        changes |= added[i] != 0;
    }
    if (!changes)
        return;
    Tensor before = layer->merged.tensor;
    if (second_copies)
        layer->merged = weight_slot(stream, second_copies, layer->name, before);
    if (slot_version(layer->merged) == version)
        return;
    set_slot_version(stream, layer->merged, SLOT_EMPTY);
    if (second_copies)
        copy_into(stream, layer->merged.tensor, before);
    for (int i = 0; i < loras->count; i++)
        if (added[i] != 0)
            merge_one(stream, layer, &loras->each[i], added[i]);
    set_slot_version(stream, layer->merged, version);
}

// ---- Beside the layer

static void attach(Stream *stream, LoraLayer *layer, const Loras *loras, int stage, LowRank *room) {
    layer->side_paths = room;
    layer->side_path_count = 0;
    for (const Lora *lora = loras->each; lora < loras->each + loras->count; lora++) {
        float strength = loras->strengths[stage - 1][lora - loras->each];
        if (strength == 0 || !lora_changes(lora, layer->name))
            continue;
        LowRank change = load_low_rank(weights_of(stream, lora->file, ""), lora, shape_of_layer(layer));
        change.gain *= strength;
        layer->side_paths[layer->side_path_count++] = change;
    }
}

Tensor add_side_paths(Stream *stream, const LoraLayer *layer, Tensor x, Tensor y) {
    for (int i = 0; layer && healthy(stream) && i < layer->side_path_count; i++) {
        Scope scope = begin_scope(stream);
        LowRank change = layer->side_paths[i];
        Tensor thin = linear(stream, x, change.down, NO_TENSOR); // [tokens, rank]
        add_scaled(stream, y, linear(stream, thin, change.up, NO_TENSOR), change.gain);
        end_scope(stream, scope);
    }
    return y;
}

void apply_loras(Stream *stream, LoraLayers *layers, const Loras *loras, int stage) {
    LowRank *room =
        layers && loras->count ? host_memory(stream, layers->count * loras->count * (int64_t)sizeof *room) : NULL;
    uint64_t version = merged_version(loras, stream->precision, stage);
    Residency *second_copies = room && stage == 2 ? residency_of(stream, second_copies_identity(layers->model)) : NULL;
    for (int64_t i = 0; room && i < layers->count; i++)
        if (present(layers->each[i].merged.tensor))
            merge(stream, &layers->each[i], loras, stage, version, second_copies);
        else
            attach(stream, &layers->each[i], loras, stage, room + i * loras->count);
}
