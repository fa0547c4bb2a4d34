#include "weights/companions.h"

#include <stdio.h>

#include "runtime/text.h"
#include "weights/formats.h"

static const char UNKNOWN[] = "it has a scale, or another companion of a weight, that this build cannot apply";

static bool is_quantized(const StoredTensor *weight) {
    return format_of(weight) && format_of(weight)->name;
}

// The tensor whose name is this one's with another ending, or NULL.
static const StoredTensor *relative(const Safetensors *file, const char *name, const char *ending, const char *other) {
    if (!has_suffix(name, ending))
        return NULL;
    char wanted[512];
    snprintf(wanted, sizeof wanted, "%.*s%s", (int)(strlen(name) - strlen(ending)), name, other);
    return safetensors_find(file, wanted);
}

// NULL if it is applied, or if it is an `input_scale`, which only those who multiply in 8 bits need.
static const char *why_not_applied(const Safetensors *file, const StoredTensor *companion) {
    const StoredTensor *scaled = relative(file, companion->name, "_scale", "");
    const StoredTensor *described = relative(file, companion->name, ".comfy_quant", ".weight");
    const StoredTensor *weight = scaled ? scaled : described;
    if (!weight)
        return has_suffix(companion->name, ".input_scale") ? NULL : UNKNOWN;
    if (!is_quantized(weight))
        return "it has the scale or the settings of a quantized weight beside a weight that is not quantized";
    const Format *format = format_of(weight);
    return scaled && format->why_not_scale ? format->why_not_scale(companion) : NULL;
}

// The tensors are sorted by name, so a layer's lie together, round its weight.
static Unapplied find_in_layer(const Safetensors *file, const StoredTensor *weight) {
    size_t prefix = strlen(weight->name) - strlen("weight");
    const StoredTensor *at = weight, *end = file->tensors + file->count;
    while (at > file->tensors && strncmp(at[-1].name, weight->name, prefix) == 0)
        at--;
    for (; at < end && strncmp(at->name, weight->name, prefix) == 0; at++)
        if (at != weight && strcmp(at->name + prefix, "bias") != 0 && why_not_applied(file, at))
            return (Unapplied){at, why_not_applied(file, at)};
    return (Unapplied){0};
}

// The modulation has "scale_shift" in its names, and is no weight's scale.
static bool is_named_as_a_scale(const char *name) {
    return strstr(name, "scale") && (!strstr(name, "scale_shift") || has_suffix(name, "_scale"));
}

Unapplied find_unapplied_companion(const Safetensors *file) {
    const StoredTensor *end = file->tensors + file->count;
    Unapplied found = {0};
    bool has_quantized = false;
    for (const StoredTensor *tensor = file->tensors; tensor < end && !found.tensor; tensor++) {
        has_quantized |= is_quantized(tensor);
        if (has_suffix(tensor->name, ".weight"))
            found = find_in_layer(file, tensor);
    }
    // An FP8 weight may have no scale, so one that is kept outside its layer would not be missed.
    for (const StoredTensor *tensor = file->tensors; tensor < end && !found.tensor && has_quantized; tensor++)
        if (is_named_as_a_scale(tensor->name) && why_not_applied(file, tensor))
            found = (Unapplied){tensor, why_not_applied(file, tensor)};
    return found;
}
