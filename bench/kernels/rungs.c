// Times every rung of the CUDA device, beside two ceilings measured on the same card: CUDA's own copy, and a large
// product in cuBLAS. With `small` sizes it only runs each rung once, for the emulator and for compute-sanitizer.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/kernels/bench.h"
#include "devices/cuda/cuda.h"
#include "runtime/counters.h"
#include "runtime/numbers.h"

enum { PATTERN_BYTES = 1 << 22, BATCHES = 3 };
#define BATCH_SECONDS 0.02
#define PATIENCE_SECONDS 0.1    // once a rung takes this long, those below it are left out
#define MOST_NAIVE_FLOPS 1.5e12 // and so is the lowest, from an op that would take it many seconds

typedef struct {
    Gpu *gpu;
    bool small;
    char *memory;
    int64_t bytes;
    double bytes_per_second, flops_per_second; // the ceilings
    Error error;
} Bench;

static BenchCase shrunk(BenchCase sizes) {
    Grid most = sizes.grid.height > 1 ? grid_of(2, 12, 12) : grid_of(130, 1, 1);
    for (int axis = 0; axis < AXES; axis++)
        sizes.grid.axis[axis] = smaller(sizes.grid.axis[axis], most.axis[axis]);
    sizes.width = smaller(sizes.width, 128);
    sizes.outputs = smaller(sizes.outputs, 32);
    sizes.keys = smaller(sizes.keys, 130);
    sizes.head_size = smaller(sizes.head_size, sizes.width);
    return sizes;
}

// Random operands, because a card draws less power on zeros and then runs faster.
static Op prepare(Bench *bench, BenchCase sizes) {
    static uint16_t pattern[PATTERN_BYTES / 2];
    for (int i = pattern[0] ? COUNT(pattern) : 0; i < COUNT(pattern); i++)
        pattern[i] = float_to_bf16((float)(scramble((uint64_t)i) >> 48) / 32768 - 1);
    Operands operands = {.memory = bench->memory, .on_card = true};
    sizes = bench->small ? shrunk(sizes) : sizes;
    Op op = sizes.build(&operands, &sizes);
    if (operands.used > bench->bytes || !op_is_well_formed(&op))
        fail(&bench->error, "the case \"%s\" is too large or ill-formed", sizes.name);
    Device *device = &bench->gpu->device;
    for (int64_t at = 0; at < operands.used; at += PATTERN_BYTES)
        device->upload(device, bench->memory + at, pattern, smaller(PATTERN_BYTES, operands.used - at), &bench->error);
    bench->gpu->forced = NULL;
    for (int i = 0; i < operands.maker_count; i++)
        device->launch(device, &operands.makers[i], &bench->error);
    return op;
}

// Without an op, a launch is a copy of half of the memory to the other half.
static double seconds_each(Bench *bench, const Op *op, int64_t launches) {
    Device *device = &bench->gpu->device;
    device->wait(device, &bench->error);
    double start = seconds_now();
    for (int64_t i = 0; i < launches; i++)
        if (op)
            device->launch(device, op, &bench->error);
        else
            bench->gpu->copy(bench->gpu, bench->memory + bench->bytes / 2, bench->memory, bench->bytes / 2,
                             &bench->error);
    device->wait(device, &bench->error);
    return (seconds_now() - start) / (double)launches;
}

// The first launch also loads the kernel, so it only sizes the batches.
static double best_seconds(Bench *bench, const Op *op) {
    double best = seconds_each(bench, op, 1);
    for (int batch = 0; batch < BATCHES && !bench->small && (batch == 0 || best < PATIENCE_SECONDS); batch++)
        best = fmin(best, seconds_each(bench, op, (int64_t)ceil(BATCH_SECONDS / best)));
    return best;
}

static void measure_ceilings(Bench *bench) {
    Op product = prepare(bench, CARD_CASES[0]);
    bench->flops_per_second = (double)op_flops(&product) / best_seconds(bench, &product);
    bench->bytes_per_second = (double)bench->bytes / best_seconds(bench, NULL);
    printf("%s, sm_%d, %d multiprocessors. Operands are bf16.\n", bench->gpu->card, bench->gpu->capability,
           bench->gpu->multiprocessors);
    if (!bench->small)
        printf("Ceilings: copy %.0f GB/s read and written, GEMM %.1f TFLOP/s\n", bench->bytes_per_second / 1e9,
               bench->flops_per_second / 1e12);
}

static void print_rate(const Bench *bench, const Op *op, double seconds) {
    double flops = (double)op_flops(op) / seconds, bytes = (double)op_bytes(op) / seconds;
    if (bench->small)
        printf("ran\n");
    else if (flops / bench->flops_per_second > bytes / bench->bytes_per_second)
        printf("%9.3f ms %8.1f TFLOP/s %4.0f%% of GEMM\n", seconds * 1e3, flops / 1e12,
               100 * flops / bench->flops_per_second);
    else
        printf("%9.3f ms %8.0f GB/s    %4.0f%% of copy\n", seconds * 1e3, bytes / 1e9,
               100 * bytes / bench->bytes_per_second);
}

static void time_ladder(Bench *bench, const BenchCase *sizes) {
    Gpu *gpu = bench->gpu;
    Op op = prepare(bench, *sizes);
    printf("\n%s: %s\n", op_name(op.kind), bench->small ? "a small one" : sizes->name);
    double seconds = 0;
    for (int at = gpu->rung_count - 1; at >= 0 && !failed(&bench->error); at--) {
        const Rung *rung = gpu->forced = &gpu->rungs[at];
        if (rung->kind != op.kind)
            continue;
        const char *why_not = why_declined(gpu, rung, &op);
        printf("  %-28s", rung->name);
        bool too_slow = seconds > PATIENCE_SECONDS || (rung->height == 1 && (double)op_flops(&op) > MOST_NAIVE_FLOPS);
        if (why_not || (too_slow && !bench->small)) {
            printf("left out: %s\n", why_not ? why_not : "too slow");
            continue;
        }
        seconds = best_seconds(bench, &op);
        if (!failed(&bench->error))
            print_rate(bench, &op, seconds);
        fflush(stdout);
    }
}

static void run_cases(Bench *bench, const char *only) {
    bench->bytes = bench->small ? 16 << 20 : 3 << 29;
    bench->memory = bench->gpu->device.reserve(&bench->gpu->device, bench->bytes, &bench->error);
    if (!failed(&bench->error))
        measure_ceilings(bench);
    int count = 0;
    for (const BenchCase *sizes = CARD_CASES; sizes < CARD_CASES + CARD_CASE_COUNT && !failed(&bench->error); sizes++)
        if (!only ||
            strcmp(only, op_name(sizes->build(&(Operands){bench->memory, .on_card = true}, sizes).kind)) == 0) {
            time_ladder(bench, sizes);
            count++;
        }
    if (count == 0)
        refuse(&bench->error, "no case times an op called \"%s\"", only);
}

int main(int count, char **arguments) {
    bool emulated = count > 2 && strcmp(arguments[1], "emu") == 0;
    Bench bench = {.small = count > 2 && strcmp(arguments[2], "small") == 0};
    if (count < 3 || count > 4 || (emulated && !bench.small)) { // the emulator's time is not a speed
        fprintf(stderr, "usage: %s cuda full|small [OP]\n       %s emu small [OP]\n", arguments[0], arguments[0]);
        return 2;
    }
    Device *device = emulated ? emu_open((EmuOptions){0}, &bench.error) : cuda_open(&bench.error);
    if (device) {
        bench.gpu = as_gpu(device);
        bench.gpu->offers_hopper = true;
        run_cases(&bench, arguments[3]);
        device->close(device);
    }
    if (failed(&bench.error))
        fprintf(stderr, "\n%s\n", bench.error.message);
    return bench.error.status == STATUS_REFUSED ? 2 : failed(&bench.error);
}
