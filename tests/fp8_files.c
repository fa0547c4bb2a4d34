// An FP8 file gives the very bytes of a file that holds the same values widened.
#include <math.h>
#include <stdlib.h>

#include "gpu.h"
#include "model_files.h"
#include "program.h"
#include "runtime/numbers.h"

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

typedef struct {
    bool widens;
    Dtype precision; // of what is widened
    int quantized;
} Form;

static int quantize(StoredTensor *to, const StoredTensor *tensor, void *context) {
    Form *form = context;
    *to = *tensor;
    if (!is_quantized(tensor))
        return 1;
    form->quantized++;
    int64_t count = shape_volume(tensor->shape);
    Dtype stored = strcmp(tensor->type, "F32") == 0 ? F32 : BF16, wide = form->precision;
    float *scale = lasting(malloc((size_t)(4 + 5 * count))), *values = scale + 1;
    uint8_t *codes = (uint8_t *)(values + count);
    bool has_scale = tensor->shape.rank == 2;
    *scale = has_scale ? 1e-30f : 1;
    for (int64_t i = 0; has_scale && i < count; i++)
        *scale = fmaxf(*scale, fabsf(load_element(tensor->data, stored, i)) / 448);
    for (int64_t i = 0; i < count; i++) {
        codes[i] = code_of(load_element(tensor->data, stored, i) / *scale);
        store_element(values, wide, i, (float)value_of(codes[i]) * *scale);
    }
    if (form->widens) {
        *to = (StoredTensor){tensor->name, wide == F32 ? "F32" : "BF16", tensor->shape, values,
                             count * dtype_bytes(wide)};
        return 1;
    }
    to[0] = (StoredTensor){tensor->name, "F8_E4M3", tensor->shape, codes, count};
    to[1] = (StoredTensor){text("%s_scale", tensor->name), "F32", (Shape){0}, scale, 4};
    return 1 + has_scale;
}

// From the pocket model in runs 0 and 1, and from the oracle's 2.0 and 2.3 in 2 and 3. An even run is in bf16.
static void assert_fp8_gives_the_same_clip(const char *device, int run) {
    const char *folder =
        run < 2 ? "pocket/weights" : reference_path(run == 2 ? "oracle/2.0/models" : "oracle/2.3/models");
    const char *transformer = run < 2 ? "ltx-2.5-pocket-distilled-transformer-bf16" : "checkpoint";
    for (int widens = 0; widens < 2; widens++) {
        Form form = {widens, .precision = run % 2 ? F32 : BF16};
        rewrite_file(text("%s/%s.safetensors", folder, transformer),
                     scratch_path(widens ? "wide.safetensors" : "fp8.safetensors"), quantize, &form);
        ck_assert_int_ge(form.quantized, 28);
    }
    const char *job = text("--model '%s' --decoder conv --prompt a --width 64 --height 64 --num-frames 1 --threads 1 "
                           "--device %s --precision %s --transformer-path",
                           folder, device, run % 2 ? "f32" : "bf16");
    const cJSON *narrow = report_of_job("%s '%s'", job, scratch_path("fp8.safetensors"));
    const cJSON *wide = report_of_job("%s '%s'", job, scratch_path("wide.safetensors"));
    ck_assert_str_eq(digests_of(narrow), digests_of(wide));
    ck_assert_int_ge(counter(narrow, "launches"), counter(wide, "launches") + 11 * INT64_C(28)); // widened at each step
}

TEST(fp8_on_the_cpu, .runs = 2, .quick = 1) {
    assert_fp8_gives_the_same_clip("cpu", _i);
}

TEST(fp8_in_the_earlier_versions, .runs = 2, .slow = true, .unless = missing_reference()) {
    assert_fp8_gives_the_same_clip("cpu", 2 + _i);
}

TEST(fp8_on_the_emulator, .slow = true, .unless = either(missing_reference(), missing_time_for_emulated_clips())) {
    assert_fp8_gives_the_same_clip("emu", 2);
}

TEST_IN(cuda_pipelines, cuda_runs_fp8_files, .runs = 2, .unless = missing_gpu()) {
    assert_fp8_gives_the_same_clip("cuda", _i);
}
