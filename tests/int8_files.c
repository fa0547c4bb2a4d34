#include "int8_files.h"

#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops.h"
#include "weights/config.h"

static const char *const PARTS_IN_INT8[] = {"ltx-2.5-22b-distilled-transformer", "gemma4-12b-with-proj-ltx-2.5"};

static bool is_matrix(const StoredTensor *tensor) {
    const char *dot = strrchr(tensor->name, '.');
    return tensor->shape.rank == 2 && dot && strcmp(dot, ".weight") == 0;
}

static Tensor as_matrix(const StoredTensor *tensor, void *data) {
    return tensor_at(data, BF16, tensor->shape.size[0], tensor->shape.size[1]);
}

// Replaces each tensor of a file by up to three. Their data may come from `keep`.
typedef int Rewrite(StoredTensor *to, const StoredTensor *from, Int8Recipe *recipe);

static void *keep(int64_t bytes) {
    static char pool[1 << 25];
    static int64_t used;
    used += bytes;
    ck_assert_int_le(used, sizeof pool);
    return pool + used - bytes;
}

static void rewrite_file(const char *from, const char *to, Rewrite *rewrite, Int8Recipe recipe) {
    Error error = {0};
    Safetensors file = {0};
    safetensors_open(&file, from, &error);
    ASSERT_OK(&error);
    StoredTensor *tensors = calloc((size_t)file.count * 3, sizeof *tensors);
    int64_t count = 0;
    for (int64_t i = 0; i < file.count; i++)
        count += rewrite(tensors + count, &file.tensors[i], &recipe);
    safetensors_write(scratch_path("draft"), tensors, count, json_at(file.header, "__metadata__"), &error);
    ASSERT_OK(&error);
    ck_assert_int_eq(rename(scratch_path("draft"), to), 0);
    safetensors_close(&file);
    free(tensors);
}

// Sums of such weights are exact in f32, so a rotation gives the same values in whatever order it adds.
static int round_to_1024ths(StoredTensor *to, const StoredTensor *from, Int8Recipe *recipe) {
    *to = *from;
    if (is_matrix(from)) {
        Tensor weight = as_matrix(from, memcpy(keep(from->bytes), from->data, (size_t)from->bytes));
        for (int64_t i = 0; i < weight.rows * weight.columns; i++)
            set_element(weight, 0, i, rintf(element(weight, 0, i) * 1024) / 1024);
        to->data = weight.data;
    }
    return 1;
}

const char *put_bf16_model(void) {
    const char *folder = scratch_path("bf16");
    if (file_exists(folder))
        return folder;
    ck_assert_int_eq(
        run_shell(text("'%s/write-synthetic' tiny '%s'", dirname((char *)text("%s", program_path())), folder), NULL),
        0);
    for (int i = 0; i < COUNT(PARTS_IN_INT8); i++) {
        const char *path = text("%s/%s-bf16.safetensors", folder, PARTS_IN_INT8[i]);
        rewrite_file(path, path, round_to_1024ths, (Int8Recipe){0});
    }
    return folder;
}

// The released files' choice: the layers of the blocks, except the attention's gates.
static bool is_chosen(const char *name, const Int8Recipe *recipe) {
    if (recipe->also && strstr(name, recipe->also))
        return true;
    return (strstr(name, "blocks.") || strstr(name, "layers.")) && !strstr(name, "to_gate_logits") &&
           !(recipe->kept && strstr(name, recipe->kept));
}

static void quantize(int8_t *codes, void *scales, Tensor weight, int64_t group, int64_t rows_to_a_scale) {
    int64_t run = rows_to_a_scale * weight.columns, count = weight.rows * weight.columns;
    double *rotated = rotated_by_matrix(weight, group, &(Error){0});
    ck_assert_ptr_nonnull(rotated);
    for (int64_t first = 0; first < count; first += run) {
        double largest = 0;
        for (int64_t i = first; i < first + run; i++)
            largest = fmax(largest, fabs(rotated[i]));
        float scale = fmaxf((float)largest / 127, 1e-30f);
        store_element(scales, F32, first / run, scale);
        for (int64_t i = first; i < first + run; i++)
            codes[i] = (int8_t)rint(rotated[i] * (1 / scale));
    }
    free(rotated);
}

static int to_int8(StoredTensor *to, const StoredTensor *from, Int8Recipe *recipe) {
    *to = *from;
    if (!is_matrix(from) || !is_chosen(from->name, recipe))
        return 1;
    Tensor weight = as_matrix(from, (void *)from->data);
    int group = recipe->group ? recipe->group : 256;
    while (weight.columns % group)
        group /= 4;
    int64_t scale_count = recipe->one_scale ? 1 : weight.rows;
    void *codes = keep(from->bytes / 2), *scales = keep(4 * scale_count);
    quantize(codes, scales, weight, group, weight.rows / scale_count);
    to[0] = (StoredTensor){from->name, "I8", from->shape, codes, from->bytes / 2};
    to[1] = (StoredTensor){text("%s_scale", from->name), "F32", recipe->one_scale ? (Shape){0} : SHAPE(weight.rows, 1),
                           scales, 4 * scale_count};

    const char *settings = recipe->settings;
    if (!settings)
        settings = text("{\"format\": \"int8_tensorwise\", \"convrot\": true, \"convrot_groupsize\": %d}", group);
    if (!*settings) {
        recipe->settings = NULL;
        return 2;
    }
    int64_t bytes = (int64_t)strlen(settings);
    const char *name = text("%.*scomfy_quant", (int)(strlen(from->name) - strlen("weight")), from->name);
    to[2] = (StoredTensor){name, "U8", SHAPE(bytes), settings, bytes};
    return 3;
}

const char *put_int8_model(const char *name, Int8Recipe recipe) {
    const char *source = put_bf16_model(), *folder = scratch_path(name);
    ck_assert_int_eq(run_shell(text("mkdir '%s' && ln '%s'/* '%s'", folder, source, folder), NULL), 0);
    for (int i = 0; i < COUNT(PARTS_IN_INT8); i++) {
        const char *bf16 = text("%s/%s-bf16.safetensors", folder, PARTS_IN_INT8[i]);
        rewrite_file(bf16, text("%s/%s-comfy-int8-convrot.safetensors", folder, PARTS_IN_INT8[i]), to_int8, recipe);
        ck_assert_int_eq(remove(bf16), 0);
    }
    return folder;
}
