#include "weights/lora.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "runtime/json.h"
#include "runtime/numbers.h"
#include "runtime/text.h"

#define AS_SAVED ". Use the LoRA as its trainer saved it"

struct LoraPair {
    LayerName key;
    const StoredTensor *tensors[ROLES];
    float gain;
    bool used;
};

// ---- Pairs

static int by_layer(const void *first, const void *second) {
    return strcmp(((const LoraPair *)first)->key.text, ((const LoraPair *)second)->key.text);
}

// To leave such a tensor out would give a clip, but not the one that the adapter was trained to give.
static void refuse_other_kind(const char *path, const char *tensor, Error *error) {
    static const char *const SIGNS[][2] = {{"magnitude", "a DoRA's length for each row"},
                                           {".dora_scale", "a DoRA's length for each row"},
                                           {"lokr_", "a factor of a LoKr"},
                                           {"hada_", "a factor of a LoHa"},
                                           {".diff_b", "a change to a bias"},
                                           {".bias", "a change to a bias"}};
    const char *kind =
        has_suffix(tensor, ".diff") ? "a change to a whole weight" : "neither half of a pair nor an alpha";
    for (int i = 0; i < COUNT(SIGNS); i++)
        kind = strstr(tensor, SIGNS[i][0]) ? SIGNS[i][1] : kind;
    refuse(error,
           "%s: tensor %.200s is %s, and this build applies only plain LoRAs. Merge the adapter into the checkpoint "
           "with its trainer's tools, or use a plain LoRA",
           path, tensor, kind);
}

static LoraPair half_of_pair(const StoredTensor *tensor, const char *path, Error *error) {
    LayerName layer;
    LoraPair pair = {0};
    LoraRole role = role_of(tensor->name, &layer);
    if (role == ROLES) {
        refuse_other_kind(path, tensor->name, error);
        return pair;
    }
    pair.key = layer_key(layer.text);
    pair.tensors[role] = tensor;
    return pair;
}

static void join(LoraPair *pair, const LoraPair *half, const char *path, Error *error) {
    for (LoraRole role = DOWN; role < ROLES; role++) {
        if (half->tensors[role] && pair->tensors[role])
            refuse(error, "%s has both %s and %s, which mean the same" AS_SAVED, path, pair->tensors[role]->name,
                   half->tensors[role]->name);
        if (half->tensors[role])
            pair->tensors[role] = half->tensors[role];
    }
}

// NaN if it is not a number, and `otherwise` if it is not there. Metadata are strings.
static double stated_number(const Checkpoint *file, const char *key, double otherwise, Error *error) {
    const cJSON *value = json_at(file->metadata, key);
    if (!cJSON_IsString(value))
        return value ? cJSON_GetNumberValue(value) : otherwise;
    cJSON *parsed = json_parse(value->valuestring, (int64_t)strlen(value->valuestring), NULL, error);
    double number = cJSON_GetNumberValue(parsed);
    cJSON_Delete(parsed);
    return number;
}

// One alpha and one rank for the whole file. The rank is not each pair's: the released LoRA for LTX-2.5 states 450 and
// 450, and its narrow layers, which have lower ranks, have a gain of 1 too.
static float stated_gain(const Checkpoint *file, Error *error) {
    if (!json_at(file->metadata, "lora_alpha"))
        return 1;
    double rank = stated_number(file, "lora_rank", (double)larger(lora_sizes(file).most_rank, 1), error);
    float gain = (float)(stated_number(file, "lora_alpha", NAN, error) / rank);
    if (!isfinite(gain) || rank < 1)
        refuse(error, "%s: the lora_alpha or lora_rank in its metadata is not a usable number" AS_SAVED, file->path);
    return gain;
}

Lora lora_of(Checkpoint *file, Error *error) {
    Lora lora = {.file = file};
    if (!file || failed(error))
        return lora;
    int64_t count = file->file.count;
    if (count > MAX_LORA_TENSORS)
        refuse(error, "%s has %" PRId64 " tensors, and a LoRA may have %d. Use a LoRA for LTX-2", file->path, count,
               MAX_LORA_TENSORS);
    if (failed(error) || !(lora.pairs = allocate(error, count * (int64_t)sizeof(LoraPair))))
        return lora;
    for (int64_t i = 0; i < count; i++)
        lora.pairs[i] = half_of_pair(&file->file.tensors[i], file->path, error);
    qsort(lora.pairs, (size_t)count, sizeof(LoraPair), by_layer);
    for (int64_t i = 0; i < count && !failed(error); i++)
        if (lora.count > 0 && by_layer(&lora.pairs[lora.count - 1], &lora.pairs[i]) == 0)
            join(&lora.pairs[lora.count - 1], &lora.pairs[i], file->path, error);
        else
            lora.pairs[lora.count++] = lora.pairs[i];
    lora.peft = failed(error) ? NULL : peft_open(file, error);
    lora.gain = lora.peft ? 1 : stated_gain(file, error);
    return lora;
}

Lora synthetic_lora(Checkpoint *synthetic_model, int64_t rank) {
    return (Lora){.file = synthetic_model, .synthetic_rank = rank};
}

void lora_close(Lora *lora) {
    if (!lora->synthetic_rank)
        checkpoint_close(lora->file);
    peft_close(lora->peft);
    free(lora->pairs);
    *lora = (Lora){0};
}

LoraSizes lora_sizes(const Checkpoint *file) {
    LoraSizes sizes = {0};
    for (int64_t i = 0; i < file->file.count; i++) {
        const StoredTensor *down = &file->file.tensors[i];
        if (role_of(down->name, &(LayerName){""}) != DOWN)
            continue;
        int64_t rank = down->shape.size[0];
        sizes = (LoraSizes){sizes.pairs + 1, sizes.pairs ? smaller(sizes.least_rank, rank) : rank,
                            larger(sizes.most_rank, rank)};
    }
    return sizes;
}

static LoraPair *find_pair(const Lora *lora, const char *name) {
    LoraPair key = {.key = layer_key(name)};
    LoraPair *pair = lora->count ? bsearch(&key, lora->pairs, (size_t)lora->count, sizeof key, by_layer) : NULL;
    return pair && (pair->tensors[DOWN] || pair->tensors[UP]) ? pair : NULL;
}

// ---- Values. Many LoRAs are saved as F16, which no op reads

// NaN if the tensor is not one number.
static float scalar_of(const StoredTensor *tensor) {
    union {
        int32_t narrow;
        int64_t wide;
        double real;
    } value = {0};
    if (shape_volume(tensor->shape) != 1 || tensor->bytes > (int64_t)sizeof value)
        return NAN;
    if (holds_floats(tensor))
        return has_type(tensor, "F16") ? f16_at(tensor->data, 0)
                                       : load_element(tensor->data, has_type(tensor, "F32") ? F32 : BF16, 0);
    memcpy(&value, tensor->data, (size_t)tensor->bytes);
    return has_type(tensor, "I32")   ? (float)value.narrow
           : has_type(tensor, "I64") ? (float)value.wide
           : has_type(tensor, "F64") ? (float)value.real
                                     : NAN;
}

// No op takes F16, so such a matrix is widened on the host.
static Tensor load_matrix(Weights weights, const StoredTensor *stored) {
    if (!has_type(stored, "F16"))
        return load_weight(weights, stored->name, stored->shape);
    Stream *stream = weights.stream;
    Tensor like = tensor_at(NULL, F32, stored->shape.size[0], stored->shape.size[1]);
    WeightSlot slot = derived_slot(weights, stored->name, like);
    if (slot_version(slot) == SLOT_AS_LOADED)
        return slot.tensor;
    Scope scope = begin_scope(stream);
    float *values = host_floats(stream, like.rows * like.columns);
    for (int64_t i = 0; values && i < like.rows * like.columns; i++)
        values[i] = f16_at(stored->data, i);
    upload_into(stream, slot.tensor, values);
    set_slot_version(stream, slot, SLOT_AS_LOADED);
    end_scope(stream, scope);
    return slot.tensor;
}

// ---- Checks

// PEFT's settings and an alpha tensor each say it all, so a file that has both must not contradict itself.
static float gain_of(const Lora *lora, const LoraPair *pair, const char *layer, Error *error) {
    const StoredTensor *alpha = pair->tensors[ALPHA];
    int64_t rank = pair->tensors[DOWN]->shape.size[0];
    float stated = lora->peft ? peft_gain(lora->peft, layer, rank, error) : lora->gain;
    if (!alpha)
        return stated;
    float gain = scalar_of(alpha) / (float)rank;
    if (!isfinite(gain))
        refuse(error, "%s: %s is not one finite number" AS_SAVED, lora->file->path, alpha->name);
    if (lora->peft && fabsf(gain - stated) > fabsf(stated) / 128) // which is more than BF16 rounds an alpha by
        refuse(error, "%s: %s makes its pair's gain %g, but %s makes it %g" AS_SAVED, lora->file->path, alpha->name,
               gain, peft_source(lora->peft), stated);
    return gain;
}

void lora_check_layer(Lora *lora, LayerShape layer, const Checkpoint *model, Error *error) {
    LoraPair *pair = find_pair(lora, layer.name);
    if (!pair)
        return;
    pair->used = true;
    const char *path = lora->file->path;
    const StoredTensor *down = pair->tensors[DOWN], *up = pair->tensors[UP];
    if (!down || !up) {
        refuse(error, "%s has %s, but not the other matrix of that pair" AS_SAVED, path, (down ? down : up)->name);
        return;
    }
    LayerName spelled;
    role_of(down->name, &spelled);
    int64_t rank = down->shape.size[0];
    if (rank < 1 || !same_shape(down->shape, SHAPE(rank, layer.inputs)) ||
        !same_shape(up->shape, SHAPE(layer.outputs, rank)))
        refuse(error,
               "%s is not a LoRA for %s, which is %s: its pair for %s is %s by %s, and that layer is [%" PRId64
               ", %" PRId64 "]. Use a LoRA that was trained on this model",
               path, model->path, describe(model).text, spelled.text, shape_text(up->shape).text,
               shape_text(down->shape).text, layer.outputs, layer.inputs);
    if (!holds_floats(down) || !holds_floats(up))
        refuse(error, "%s: the pair of %s is %s and %s, but a LoRA must be BF16, F16 or F32. Use an unquantized one",
               path, down->name, down->type, up->type);
    if (!failed(error))
        pair->gain = gain_of(lora, pair, spelled.text, error);
}

void lora_pass_over(Lora *lora, const char *layer) {
    LoraPair *pair = find_pair(lora, layer);
    if (pair)
        pair->used = true;
}

LoraUse lora_use(const Lora *lora) {
    LoraUse use = {0};
    for (int64_t i = 0; i < lora->count; i++) {
        const LoraPair *pair = &lora->pairs[i];
        use.layers += pair->used;
        for (LoraRole role = DOWN; role < ROLES; role++)
            if (pair->tensors[role] && pair->used)
                use.used++;
            else if (pair->tensors[role] && use.unused++ == 0)
                use.example = pair->tensors[role]->name;
    }
    return use;
}

// ---- Loading

static LowRank synthetic_low_rank(Weights weights, const Lora *lora, LayerShape layer) {
    int64_t rank = smaller(lora->synthetic_rank, smaller(layer.outputs, layer.inputs));
    Tensor down = load_weight(weights, "lora_A.weight", SHAPE(rank, layer.inputs));
    return (LowRank){down, load_weight(weights, "lora_B.weight", SHAPE(layer.outputs, rank)), .gain = 0.125f};
}

bool lora_changes(const Lora *lora, const char *layer) {
    const LoraPair *pair = lora->synthetic_rank ? NULL : find_pair(lora, layer);
    return lora->synthetic_rank || (pair && pair->used);
}

LowRank load_low_rank(Weights weights, const Lora *lora, LayerShape layer) {
    if (lora->synthetic_rank)
        return synthetic_low_rank(within(weights, "%s", layer.name), lora, layer);
    const LoraPair *pair = find_pair(lora, layer.name);
    LowRank change = {.gain = pair->gain};
    change.down = load_matrix(weights, pair->tensors[DOWN]);
    change.up = load_matrix(weights, pair->tensors[UP]);
    return change;
}

uint64_t lora_identity(const Lora *lora) {
    uint64_t hash = identity_of(lora->file);
    for (int64_t i = 0; i < lora->count; i++)
        hash = hash_bytes(hash, &lora->pairs[i].gain, sizeof(float));
    return hash;
}

// ---- Names

const char *without_prefix(const char *name) {
    static const char *const PREFIXES[] = {"base_model.",  "model.",     "diffusion_model.",
                                           "transformer.", "lora_unet_", "model_"};
    for (int i = 0; i < COUNT(PREFIXES); i++)
        if (has_prefix(name, PREFIXES[i]))
            return without_prefix(name + strlen(PREFIXES[i]));
    return name;
}

static void replace(LayerName *name, const char *old, const char *with) {
    const char *at = strstr(name->text, old);
    if (!at)
        return;
    LayerName changed = {""};
    APPEND(changed.text, "%.*s%s%s", (int)(at - name->text), name->text, with, at + strlen(old));
    *name = changed;
}

LoraRole role_of(const char *tensor, LayerName *layer) {
    static const struct {
        const char *text;
        LoraRole role;
    } ENDINGS[] = {{".lora_A.weight", DOWN},       {".lora_B.weight", UP},      {".lora_A.default.weight", DOWN},
                   {".lora_B.default.weight", UP}, {".lora_down.weight", DOWN}, {".lora_up.weight", UP},
                   {".lora.down.weight", DOWN},    {".lora.up.weight", UP},     {".alpha", ALPHA}};
    for (int i = 0; i < COUNT(ENDINGS) && strlen(tensor) < MAX_NAME; i++)
        if (has_suffix(tensor, ENDINGS[i].text)) {
            LayerName whole = {""};
            APPEND(whole.text, "%.*s", (int)(strlen(tensor) - strlen(ENDINGS[i].text)), tensor);
            replace(&whole, "_orig_mod.", "");        // which torch.compile puts into the names
            replace(&whole, "base_model.model.", ""); // and PEFT
            *layer = whole;
            return ENDINGS[i].role;
        }
    return ROLES;
}

LayerName layer_key(const char *layer) {
    // The first of each becomes the second, in this order. It does not matter which of the two is the released name.
    static const char *const SYNONYMS[][2] = {
        {"__orig_mod", ""},
        // Diffusers
        {"patchify_proj", "proj_in"},
        {"av_ca_video_scale_shift_adaln_single", "av_cross_attn_video_scale_shift"},
        {"av_ca_audio_scale_shift_adaln_single", "av_cross_attn_audio_scale_shift"},
        {"av_ca_a2v_gate_adaln_single", "av_cross_attn_video_a2v_gate"},
        {"av_ca_v2a_gate_adaln_single", "av_cross_attn_audio_v2a_gate"},
        {"prompt_adaln_single", "prompt_adaln"},
        {"adaln_single", "time_embed"},
        // ltx-2-mlx
        {"to_out_0", "to_out"},
        {"ff_net_0_proj", "ff_proj_in"},
        {"ff_net_2", "ff_proj_out"},
        {"linear_1", "linear1"},
        {"linear_2", "linear2"},
    };
    LayerName key = {""};
    APPEND(key.text, "%s", without_prefix(layer));
    for (char *dot = key.text; (dot = strchr(dot, '.'));) // kohya's trainers write each as an underscore
        *dot = '_';
    for (int i = 0; i < COUNT(SYNONYMS); i++)
        replace(&key, SYNONYMS[i][0], SYNONYMS[i][1]);
    return key;
}
