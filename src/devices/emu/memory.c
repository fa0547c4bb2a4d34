// Device memory. It starts as NaNs, lies between guards, and faults when the host touches it.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "devices/emu/card.h"
#include "runtime/numbers.h"

enum { ALIGNMENT = 256, GUARD_BYTES = 1 << 20, POISON_BYTES = 4 << 20, MAX_BUFFERS = 1024 };

// A buffer ends as near to the guard above it as its alignment allows. The slack on both sides keeps its poison.
typedef struct {
    char *mapping, *start;
    size_t mapped_bytes, bytes;
} Buffer;

static Buffer buffers[MAX_BUFFERS];
static int buffer_count;

static size_t whole_pages(size_t bytes) {
    return (size_t)round_up((int64_t)bytes, sysconf(_SC_PAGESIZE));
}

// Private mappings of this file give any amount of NaNs, and cost memory only where they are written.
static int poison_file(void) {
    static int file = -1;
    if (file >= 0)
        return file;
    int made = memfd_create("poison", MFD_CLOEXEC);
    void *bytes =
        ftruncate(made, POISON_BYTES) ? MAP_FAILED : mmap(NULL, POISON_BYTES, PROT_WRITE, MAP_SHARED, made, 0);
    if (bytes == MAP_FAILED) {
        close(made);
        return -1;
    }
    munmap(memset(bytes, EMU_POISON, POISON_BYTES), POISON_BYTES);
    return file = made;
}

static char *map_addresses(size_t bytes) {
    char *guard = mmap(NULL, bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return guard == MAP_FAILED ? NULL : guard + GUARD_BYTES;
}

static void unmap(char *mapping, size_t bytes) {
    munmap(mapping - GUARD_BYTES, bytes + 2 * GUARD_BYTES);
}

char *emu_map_guarded(size_t bytes) {
    char *mapping = map_addresses(bytes);
    for (size_t at = 0; mapping && at < bytes; at += POISON_BYTES)
        if (mmap(mapping + at, (size_t)smaller(POISON_BYTES, (int64_t)(bytes - at)), PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, poison_file(), 0) == MAP_FAILED) {
            unmap(mapping, bytes);
            return NULL;
        }
    return mapping;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    size_t mapped_bytes = whole_pages(bytes);
    char *mapping = buffer_count == MAX_BUFFERS ? NULL
                    : emu_card.checks_only      ? map_addresses(mapped_bytes)
                                                : emu_map_guarded(mapped_bytes);
    if (!mapping)
        return emu_fail(cudaErrorMemoryAllocation, "out of memory");
    mprotect(mapping, mapped_bytes, PROT_NONE);
    *memory = mapping + (mapped_bytes - bytes) / ALIGNMENT * ALIGNMENT;
    buffers[buffer_count++] = (Buffer){mapping, *memory, mapped_bytes, bytes};
    return emu_status();
}

cudaError_t cudaFree(void *memory) {
    cudaError_t status = cudaDeviceSynchronize();
    for (Buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++)
        if (buffer->start == memory) {
            unmap(buffer->mapping, buffer->mapped_bytes);
            *buffer = buffers[--buffer_count];
            return status;
        }
    return memory ? emu_fail(cudaErrorInvalidValue, "%p did not come from cudaMalloc", memory) : status;
}

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
    *memory = malloc(bytes);
    return *memory ? emu_status() : emu_fail(cudaErrorMemoryAllocation, "out of memory");
}

cudaError_t cudaFreeHost(void *memory) {
    cudaError_t status = cudaDeviceSynchronize();
    free(memory);
    return status;
}

// The card's memory is the host's. An integrated GPU counts the page cache as used, and in time that takes it all.
cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = (size_t)(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    for (const Buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++)
        *free_bytes -= (size_t)smaller((int64_t)buffer->bytes, (int64_t)*free_bytes);
    if (emu_has_quirk("integrated"))
        *free_bytes = 0;
    return emu_status();
}

bool emu_is_global(const void *start, size_t bytes) {
    for (const Buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++)
        if (bytes <= buffer->bytes && (uintptr_t)start - (uintptr_t)buffer->start <= buffer->bytes - bytes)
            return true;
    return false;
}

void emu_unlock_memory(bool unlocked) {
    for (const Buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++)
        mprotect(buffer->mapping, buffer->mapped_bytes, unlocked ? PROT_READ | PROT_WRITE : PROT_NONE);
}

static bool is_poison(const char *start, const char *end) {
    return start == end || ((uint8_t)*start == EMU_POISON && memcmp(start, start + 1, (size_t)(end - start - 1)) == 0);
}

bool emu_guards_are_intact(void) {
    for (const Buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++)
        if (!is_poison(buffer->mapping, buffer->start) ||
            !is_poison(buffer->start + buffer->bytes, buffer->mapping + buffer->mapped_bytes))
            return false;
    return true;
}

// ---- Copies

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
} Copy;

static void run_copy(const void *arguments) {
    const Copy *copy = arguments;
    memcpy(copy->to, copy->from, copy->bytes);
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind, cudaStream_t stream) {
    if (emu_is_global(to, bytes) != (kind != cudaMemcpyDeviceToHost) ||
        emu_is_global(from, bytes) != (kind != cudaMemcpyHostToDevice))
        return emu_fail(cudaErrorInvalidValue, "a copy of %zu bytes is out of bounds, or goes the wrong way", bytes);
    return emu_enqueue(stream, run_copy, &(Copy){to, from, bytes}, sizeof(Copy));
}
