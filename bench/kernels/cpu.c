// Times the CPU kernels through the device interface, and sets the heavy ops against this CPU's measured FMA peak.
// Whatever else the machine is doing only ever slows a run, so each figure is the best of several.
#include "bench/kernels/bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/counters.h"
#include "runtime/device.h"
#include "runtime/numbers.h"

// Disturbances last for seconds, so a case's runs are spread over several rounds of all the cases.
enum { ROUNDS = 4, LEAST_RUNS = 2, PEAK_RUNS = 4 };
#define LEAST_SECONDS 0.1

// One thread is timed by its own clock, which stops while another program has the core.
double seconds_for(int threads) {
    struct timespec now;
    if (threads > 1 || clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) != 0)
        return seconds_now();
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

typedef int64_t PeakLoop(void);

// The peak belongs to the CPU, so it is that of its widest vectors, whichever kernels are being timed.
static PeakLoop *widest_peak_loop(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl"))
        return avx512_peak;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return avx2_peak;
#elif defined(__aarch64__)
    return neon_peak;
#endif
    return portable_peak;
}

static double peak_flops_per_second(int threads) {
    PeakLoop *loop = widest_peak_loop();
    double best = 0;
    for (int run = 0; run < PEAK_RUNS; run++) {
        int64_t flops = 0;
        double start = seconds_for(threads);
#pragma omp parallel num_threads(threads) reduction(+ : flops)
        flops += loop();
        best = fmax(best, (double)flops / (seconds_for(threads) - start));
    }
    return best;
}

static double seconds_per_launch(Device *device, const Op *op, int threads, Error *error) {
    int64_t launches = divide_up(1000000, op_bytes(op)); // a tiny op is quicker than reading the clock
    double best = INFINITY, spent = 0;
    for (int run = 0; !failed(error) && (run < LEAST_RUNS || spent < LEAST_SECONDS); run++) {
        double start = seconds_for(threads);
        for (int64_t i = 0; i < launches; i++)
            device->launch(device, op, error);
        double seconds = seconds_for(threads) - start;
        best = fmin(best, seconds / (double)launches);
        spent += seconds;
    }
    return best;
}

typedef struct {
    const char *op, *name;
    double seconds, flops, bytes;
} Timing;

static void print_peak(double peak) {
    printf("FMA peak: %.1f GFLOP/s in f32\n\n", peak / 1e9);
}

static void print_timing(Timing timing, double peak) {
    printf("%-14s %-42s", timing.op, timing.name);
    if (timing.seconds < 1e-4)
        printf("%7.2f us\n", timing.seconds * 1e6);
    else if (timing.flops < 4 * timing.bytes) // bound by memory, so the peak says nothing about it
        printf("%7.1f ms %7.1f GB/s\n", timing.seconds * 1e3, timing.bytes / timing.seconds / 1e9);
    else
        printf("%7.1f ms %7.1f GFLOP/s %4.0f%% of peak\n", timing.seconds * 1e3, timing.flops / timing.seconds / 1e9,
               100 * timing.flops / timing.seconds / peak);
}

// The peak is measured again beside each case. Its highest value counts, so a slow moment cannot flatter a kernel.
static void run_cases(Device *device, int threads, const char *only, Error *error) {
    char *memory = device->reserve(device, OPERAND_BYTES, error);
    Timing timings[BENCH_CASE_COUNT];
    double peak = 0;
    int count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        count = 0;
        for (int i = 0; i < BENCH_CASE_COUNT && !failed(error); i++) {
            Op op = BENCH_CASES[i].build(&(Operands){.memory = memory}, &BENCH_CASES[i]);
            if (only && strcmp(only, op_name(op.kind)) != 0)
                continue;
            peak = fmax(peak, peak_flops_per_second(threads));
            double seconds = seconds_per_launch(device, &op, threads, error);
            seconds = round ? fmin(seconds, timings[count].seconds) : seconds;
            timings[count++] = (Timing){op_name(op.kind), BENCH_CASES[i].name, seconds, op_flops(&op), op_bytes(&op)};
        }
        if (count == 0)
            refuse(error, "no case times an op called \"%s\"", only);
    }
    if (failed(error))
        return;
    print_peak(peak);
    for (int i = 0; i < count; i++)
        print_timing(timings[i], peak);
}

static void print_peak_alone(int threads) {
    double peak = 0;
    for (int round = 0; round < 4 * ROUNDS; round++)
        peak = fmax(peak, peak_flops_per_second(threads));
    print_peak(peak);
}

int main(int count, char **arguments) {
    int threads = count > 2 ? (int)strtol(arguments[1], NULL, 10) : 0;
    if (threads < 1 || count > 4) {
        fprintf(stderr, "usage: %s THREADS KERNELS [OP|peak]\n", arguments[0]);
        return 2;
    }
    Error error = {0};
    Device *device = cpu_open(threads, arguments[2], &error);
    if (device) {
        printf("Timing bf16 operands with kernels \"%s\" on %d %s\n", arguments[2], threads,
               threads > 1 ? "threads" : "thread");
        fflush(stdout);
        const char *only = arguments[3];
        bool only_sparse = only && strcmp(only, op_name(OP_SPARSE_ATTENTION)) == 0;
        if (only && strcmp(only, "peak") == 0)
            print_peak_alone(threads);
        else if (!only_sparse)
            run_cases(device, threads, only, &error);
        if (!only || only_sparse)
            compare_sparse_attention(device, threads, &error);
        device->close(device);
    }
    if (failed(&error))
        fprintf(stderr, "%s\n", error.message);
    return error.status == STATUS_REFUSED ? 2 : failed(&error);
}
