// What the emulated card is, what it has to report, and which launches it accepts.
#include "devices/emu/card.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNASKED_SHARED_BYTES = 48 << 10, MAX_ARGUMENT_BYTES = 4096, MAX_ALLOWANCES = 256 };

EmuCard emu_card;

// The kernels that have asked for more shared memory.
static struct {
    const void *function;
    size_t bytes;
} allowances[MAX_ALLOWANCES];

void emu_power_on(int capability, uint64_t seed, bool checks_only) {
    emu_card = (EmuCard){.capability = capability, .checks_only = checks_only, .random = seed};
    memset(allowances, 0, sizeof allowances);
}

int emu_capability(void) {
    return emu_card.capability;
}

bool emu_has_quirk(const char *name) {
    const char *quirks = getenv("LTX2_EMU_QUIRKS");
    return quirks && strstr(quirks, name);
}

static size_t shared_limit(void) {
    switch (emu_card.capability) {
    case 75: return 64 << 10;
    case 80: return 163 << 10;
    case 90:
    case 100: return EMU_MAX_SHARED_BYTES;
    default: return 99 << 10;
    }
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = 13000;
    return cudaSuccess;
}

// It has few multiprocessors, so that small tests reach a kernel's paths for work that outnumbers them.
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){.name = "emulator",
                                          .major = emu_card.capability / 10,
                                          .minor = emu_card.capability % 10,
                                          .multiProcessorCount = 2,
                                          .integrated = emu_has_quirk("integrated"),
                                          .sharedMemPerBlockOptin = shared_limit()};
    return cudaSuccess;
}

// ---- Errors

cudaError_t emu_fail(cudaError_t error, const char *format, ...) {
    if (emu_card.faulted)
        return cudaErrorLaunchFailure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(emu_card.message, sizeof emu_card.message, format, arguments);
    va_end(arguments);
    emu_card.faulted = error == cudaErrorLaunchFailure;
    return emu_card.last_error = error;
}

cudaError_t cudaGetLastError(void) {
    cudaError_t error = emu_card.last_error;
    emu_card.last_error = emu_status();
    return error;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaSuccess ? "no error" : emu_card.message;
}

// ---- Launches

// The kernel's entry, or else an empty one, or else the last.
static int allowance_of(const void *function) {
    int at = 0;
    while (at < MAX_ALLOWANCES - 1 && allowances[at].function && allowances[at].function != function)
        at++;
    return at;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value) {
    if (value < 0 || (size_t)value > shared_limit())
        return emu_fail(cudaErrorInvalidValue, "%d bytes of shared memory were asked for, and sm_%d has %zu", value,
                        emu_card.capability, shared_limit());
    int at = allowance_of(kernel);
    allowances[at].function = kernel;
    allowances[at].bytes = (size_t)value;
    return emu_status();
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    *attributes = (struct cudaFuncAttributes){emu_card.capability, EMU_MAX_THREADS};
    return emu_status();
}

static bool within(uint3 size, unsigned x, unsigned y, unsigned z) {
    return size.x >= 1 && size.x <= x && size.y >= 1 && size.y <= y && size.z >= 1 && size.z <= z;
}

typedef struct {
    EmuKernel kernel;
    _Alignas(16) char closure[MAX_ARGUMENT_BYTES];
} Launch;

static void run_launch(const void *arguments) {
    const Launch *launch = arguments;
    emu_run_kernel(&launch->kernel, launch->closure);
}

void emu_queue_kernel(EmuKernel kernel, const void *closure, size_t closure_bytes, cudaStream_t stream) {
    uint3 blocks = kernel.blocks, threads = kernel.threads;
    int at = allowance_of(kernel.function);
    size_t allowed = allowances[at].function == kernel.function ? allowances[at].bytes : UNASKED_SHARED_BYTES;
    if (!within(blocks, INT32_MAX, 65535, 65535)) {
        emu_fail(cudaErrorInvalidConfiguration, "a grid cannot be %u x %u x %u blocks", blocks.x, blocks.y, blocks.z);
    } else if (!within(threads, 1024, 1024, 64) || threads.x * threads.y * threads.z > EMU_MAX_THREADS) {
        emu_fail(cudaErrorInvalidConfiguration, "a block cannot be %u x %u x %u threads", threads.x, threads.y,
                 threads.z);
    } else if (kernel.shared_bytes > allowed) {
        emu_fail(cudaErrorInvalidValue, "the launch takes %zu bytes of shared memory, and is allowed %zu",
                 kernel.shared_bytes, allowed);
    } else if (closure_bytes > MAX_ARGUMENT_BYTES) {
        emu_fail(cudaErrorInvalidValue, "a kernel cannot have %zu bytes of arguments", closure_bytes);
    } else {
        Launch launch;
        launch.kernel = kernel;
        memcpy(launch.closure, closure, closure_bytes);
        emu_enqueue(stream, run_launch, &launch, offsetof(Launch, closure) + closure_bytes);
    }
}
