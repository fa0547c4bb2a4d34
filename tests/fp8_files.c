#include "fp8_files.h"

#include <math.h>
#include <stdlib.h>

#include "gpu.h"
#include "program.h"
#include "runtime/numbers.h"
#include "weights/config.h"

typedef struct {
    StoredTensor *tensors;
    int64_t count;
} Listing;

static double value_of(int code) {
    int exponent = code / 8 % 16;
    double size = exponent ? ldexp(1 + code % 8 / 8.0, exponent - 7) : ldexp(code % 8 / 8.0, -6);
    return code < 0x80 ? size : -size;
}

// Rounds towards zero, which is as good as any way here.
static uint8_t code_of(float value) {
    int code = 0;
    for (int bit = 0x40; bit; bit /= 2)
        code += code + bit < 0x7f && value_of(code + bit) <= fabsf(value) ? bit : 0;
    return (uint8_t)(value < 0 ? 0x80 + code : code);
}

// As in the released files, and with a few more kinds of tensor, as files that were simply cast have them.
static bool is_quantized(const StoredTensor *tensor) {
    bool in_block = strstr(tensor->name, "transformer_blocks.1.") && strstr(tensor->name, ".weight");
    return (in_block && tensor->shape.rank == 2) || strstr(tensor->name, "diffusion_model.proj_out.");
}

static void add(Listing *listing, const char *name, const char *type, Shape shape, const void *data, int64_t bytes) {
    listing->tensors[listing->count++] = (StoredTensor){name, type, shape, data, bytes};
}

// Returns the one block of memory that its tensors are in.
static void *quantize(const StoredTensor *tensor, Dtype precision, Listing *narrow, Listing *wide) {
    int64_t count = shape_volume(tensor->shape);
    Dtype stored = strcmp(tensor->type, "F32") == 0 ? F32 : BF16;
    float *scale = malloc((size_t)(4 + 5 * count)), *values = scale + 1;
    uint8_t *codes = (uint8_t *)(values + count);
    bool has_scale = tensor->shape.rank == 2;
    *scale = has_scale ? 1e-30f : 1;
    for (int64_t i = 0; has_scale && i < count; i++)
        *scale = fmaxf(*scale, fabsf(load_element(tensor->data, stored, i)) / 448);
    for (int64_t i = 0; i < count; i++) {
        codes[i] = code_of(load_element(tensor->data, stored, i) / *scale);
        store_element(values, precision, i, (float)value_of(codes[i]) * *scale);
    }
    add(narrow, tensor->name, "F8_E4M3", tensor->shape, codes, count);
    if (has_scale)
        add(narrow, text("%s_scale", tensor->name), "F32", (Shape){0}, scale, 4);
    add(wide, tensor->name, precision == F32 ? "F32" : "BF16", tensor->shape, values, count * dtype_bytes(precision));
    return scale;
}

// Writes fp8.safetensors and wide.safetensors.
static void put_both(const char *source, Dtype precision) {
    Error error = {0};
    Safetensors file;
    safetensors_open(&file, source, &error);
    ASSERT_OK(&error);
    Listing narrow = {.tensors = calloc(2 * (size_t)file.count, sizeof(StoredTensor))};
    Listing wide = {.tensors = calloc((size_t)file.count, sizeof(StoredTensor))};
    void *blocks[256];
    int quantized = 0;
    for (const StoredTensor *tensor = file.tensors; tensor < file.tensors + file.count; tensor++)
        if (is_quantized(tensor) && quantized < COUNT(blocks))
            blocks[quantized++] = quantize(tensor, precision, &narrow, &wide);
        else
            narrow.tensors[narrow.count++] = wide.tensors[wide.count++] = *tensor;
    ck_assert_int_ge(quantized, 28);
    const cJSON *metadata = json_at(file.header, "__metadata__");
    safetensors_write(scratch_path("fp8.safetensors"), narrow.tensors, narrow.count, metadata, &error);
    safetensors_write(scratch_path("wide.safetensors"), wide.tensors, wide.count, metadata, &error);
    ASSERT_OK(&error);
    while (quantized > 0)
        free(blocks[--quantized]);
    free(narrow.tensors);
    free(wide.tensors);
    safetensors_close(&file);
}

void assert_fp8_gives_the_same_clip(const char *device, int run) {
    const char *folder =
        run < 2 ? "pocket/weights" : reference_path(run == 2 ? "oracle/2.0/models" : "oracle/2.3/models");
    const char *transformer = run < 2 ? "ltx-2.5-pocket-distilled-transformer-bf16" : "checkpoint";
    put_both(text("%s/%s.safetensors", folder, transformer), run % 2 ? F32 : BF16);
    const char *job = text("--model '%s' --decoder conv --prompt a --width 64 --height 64 --num-frames 1 --threads 1 "
                           "--device %s --precision %s --transformer-path",
                           folder, device, run % 2 ? "f32" : "bf16");
    const cJSON *narrow = report_of_job("%s '%s'", job, scratch_path("fp8.safetensors"));
    const cJSON *wide = report_of_job("%s '%s'", job, scratch_path("wide.safetensors"));
    ck_assert_str_eq(digests_of(narrow), digests_of(wide));
    ck_assert_int_ge(counter(narrow, "launches"), counter(wide, "launches") + 11 * INT64_C(28)); // widened at each step
}

START_TEST(fp8_on_the_cpu) {
    assert_fp8_gives_the_same_clip("cpu", _i);
}
END_TEST

START_TEST(fp8_in_the_earlier_versions) {
    assert_fp8_gives_the_same_clip("cpu", 2 + _i);
}
END_TEST

START_TEST(fp8_on_the_emulator) {
    assert_fp8_gives_the_same_clip("emu", 2);
}
END_TEST

SUITE(fp8_files) {
    const char *missing = missing_reference();
    add_slow_test(NULL, suite, fp8_on_the_cpu, 1, 2);
    add_slow_test(missing, suite, fp8_in_the_earlier_versions, 0, 2);
    add_slow_test(missing ? missing : missing_time_for_emulated_clips(), suite, fp8_on_the_emulator, 0, 1);
}
