// Loaded into the program through LD_PRELOAD, this makes one call find no memory or no room on the disk.
//
//     SHORTAGE_LIST=FILE         notes the first allocation at each site, as "site caller count"
//     SHORTAGE_AT='CALLER COUNT' fails that allocation
//     SHORTAGE_SYNC=N            fails the Nth fsync(), as a network disk does that turns out to be full
//     SHORTAGE_FREE=BYTES        is what every disk says that it has free
//     SHORTAGE_CUT=FILE          empties that file as the CPU's arena is reserved
//     SHORTAGE_HASTE=1           makes each look at the clock take a second, as if the job were a long one
//
// An allocation is any call for memory, a mapping or a thread. It says on standard error when it strikes, and at the
// end if the program has leaked memory or a descriptor.
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "runtime/numbers.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t bytes), *__libc_calloc(size_t count, size_t bytes), __libc_free(void *block);
void *__libc_realloc(void *block, size_t bytes), *__libc_memalign(size_t alignment, size_t bytes);

#define CALLER ((uintptr_t)__builtin_return_address(0))
#define ORIGINAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

// ---- Whose call is it?

// The libraries whose allocations count as ours. The others are not ours to mend: libsndfile, for one, crashes.
static const char *const LIBRARIES[] = {"libcjson", "libc.so", "libpng", "libz.so", "libjpeg"};
enum { JSON_LIBRARY = 0, PROGRAM = COUNT(LIBRARIES), OTHER };

static struct { uintptr_t start, bytes; } code[OTHER];

static int note_code(struct dl_phdr_info *file, size_t size, void *unused) {
    int owner = 0;
    while (owner < PROGRAM && !strstr(file->dlpi_name, LIBRARIES[owner]))
        owner++;
    for (int i = 0; i < file->dlpi_phnum && (owner < PROGRAM || !file->dlpi_name[0]); i++)
        if (file->dlpi_phdr[i].p_type == PT_LOAD && file->dlpi_phdr[i].p_flags & PF_X) {
            code[owner].start = file->dlpi_addr + file->dlpi_phdr[i].p_vaddr;
            code[owner].bytes = file->dlpi_phdr[i].p_memsz;
        }
    return 0;
}

static int owner_of(uintptr_t address) {
    int owner = 0;
    while (owner < OTHER && address - code[owner].start >= code[owner].bytes)
        owner++;
    return owner;
}

enum { PAGE = 4096 }; // an address's place in its page is the same in every run

// The caller and the program's three innermost calls, hashed. 0 if the allocation is not ours.
static uint64_t site_of(uintptr_t caller) {
    void *frames[40];
    int count = backtrace(frames, COUNT(frames)), at = 0;
    while (at < count && (uintptr_t)frames[at] != caller)
        at++;
    while (at < count && owner_of((uintptr_t)frames[at]) < PROGRAM)
        at++;
    if (at == count || owner_of((uintptr_t)frames[at]) != PROGRAM)
        return 0;
    uint64_t site = caller % PAGE;
    for (int end = at + 3; at < end && at < count && owner_of((uintptr_t)frames[at]) == PROGRAM; at++)
        site = scramble(site + (uintptr_t)frames[at] - code[PROGRAM].start);
    return site;
}

// ---- Striking

static int list = -1;
static bool main_has_begun; // before that, the program's calls are from CUDA's runtime, which is linked into it
static long chosen_caller = -1, chosen_count, chosen_sync;

static void note_site(uint64_t site, uintptr_t caller, long count) {
    static _Atomic uint64_t seen[1 << 15];
    for (uint64_t slot = site;; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&seen[slot % COUNT(seen)], &found, site))
            dprintf(list, "%lu %lu %ld\n", site, caller % PAGE, count);
        if (!found || found == site)
            return;
    }
}

static bool strike(int cause) {
    dprintf(STDERR_FILENO, "shortage: struck\n");
    errno = cause;
    return true;
}

static bool strikes(uintptr_t caller) {
    static _Atomic long counts[PAGE];
    static atomic_bool struck;
    static _Thread_local volatile bool busy __attribute__((tls_model("initial-exec"))); // backtrace() allocates
    if (busy || !main_has_begun || owner_of(caller) == OTHER)
        return false;
    long count = ++counts[caller % PAGE];
    bool is_due = (long)(caller % PAGE) == chosen_caller && count >= chosen_count && !struck;
    if (!is_due && list < 0)
        return false;
    busy = true;
    uint64_t site = site_of(caller);
    if (site && list >= 0)
        note_site(site, caller, count);
    bool fails = site && is_due && !atomic_exchange(&struck, true) && strike(ENOMEM);
    busy = false;
    return fails;
}

// ---- Leaks. A block of the program's or of cJSON's ends in a mark

static const uint64_t MARK = 0x6c74783262797465;
static _Atomic long marked_blocks;

static uint64_t *end_of(void *block) {
    return (uint64_t *)((char *)block + malloc_usable_size(block)) - 1;
}

static void *with_mark(void *block, bool wanted) {
    if (block && wanted) {
        *end_of(block) = MARK;
        marked_blocks++;
    }
    return block;
}

static bool remove_mark(void *block) {
    if (!block || *end_of(block) != MARK)
        return false;
    *(volatile uint64_t *)end_of(block) = 0;
    marked_blocks--;
    return true;
}

static bool is_watched(uintptr_t caller) {
    return owner_of(caller) == PROGRAM || owner_of(caller) == JSON_LIBRARY;
}

static int open_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < 64; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

static int descriptors_at_start;

__attribute__((constructor)) static void begin(void) {
    char *at = getenv("SHORTAGE_AT"), *path = getenv("SHORTAGE_LIST"), *sync = getenv("SHORTAGE_SYNC");
    if (path)
        list = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0666);
    if (at) {
        chosen_caller = strtol(at, &at, 10);
        chosen_count = strtol(at, NULL, 10);
    }
    chosen_sync = sync ? strtol(sync, NULL, 10) : 0;
    descriptors_at_start = open_descriptors();
    dl_iterate_phdr(note_code, NULL);
}

__attribute__((destructor)) static void end(void) {
    int descriptors = open_descriptors() - descriptors_at_start;
    if (marked_blocks > 0 || descriptors > 0)
        dprintf(STDERR_FILENO, "shortage: leaked %ld blocks and %d descriptors\n", (long)marked_blocks, descriptors);
}

// ---- The calls that it stands in for

typedef int Main(int count, char **arguments, char **environment);
int __libc_start_main(Main *start, int count, char **arguments, void *init, void *fini, void *unload, void *stack);
static Main *program_main;

static int begin_main(int count, char **arguments, char **environment) {
    main_has_begun = true;
    return program_main(count, arguments, environment);
}

int __libc_start_main(Main *start, int count, char **arguments, void *init, void *fini, void *unload, void *stack) {
    program_main = start;
    return ORIGINAL(__libc_start_main)(begin_main, count, arguments, init, fini, unload, stack);
}

void *malloc(size_t bytes) {
    return strikes(CALLER) ? NULL : with_mark(__libc_malloc(bytes + sizeof MARK), is_watched(CALLER));
}

void *calloc(size_t count, size_t bytes) {
    return strikes(CALLER) ? NULL : with_mark(__libc_calloc(1, count * bytes + sizeof MARK), is_watched(CALLER));
}

void *aligned_alloc(size_t alignment, size_t bytes) {
    return strikes(CALLER) ? NULL : with_mark(__libc_memalign(alignment, bytes + sizeof MARK), is_watched(CALLER));
}

void *realloc(void *block, size_t bytes) {
    if (strikes(CALLER))
        return NULL;
    bool marked = remove_mark(block) || is_watched(CALLER);
    return with_mark(__libc_realloc(block, bytes + sizeof MARK), marked);
}

void free(void *block) {
    remove_mark(block);
    __libc_free(block);
}

int vasprintf(char **text, const char *format, va_list arguments) {
    if (strikes(CALLER))
        return -1;
    va_list again;
    va_copy(again, arguments);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    *text = with_mark(__libc_malloc(bytes + sizeof MARK), is_watched(CALLER));
    return vsnprintf(*text, bytes, format, arguments);
}

void *mmap(void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    const char *cut = getenv("SHORTAGE_CUT");
    if (cut && (flags & MAP_NORESERVE) && truncate(cut, 0) != 0)
        abort();
    return strikes(CALLER) ? MAP_FAILED : ORIGINAL(mmap)(address, bytes, protection, flags, descriptor, offset);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *), void *context) {
    return strikes(CALLER) ? EAGAIN : ORIGINAL(pthread_create)(thread, attributes, start, context);
}

int fsync(int descriptor) {
    static _Atomic long count;
    return ++count == chosen_sync && strike(ENOSPC) ? -1 : 0;
}

int statvfs(const char *path, struct statvfs *disk) {
    const char *bytes = getenv("SHORTAGE_FREE");
    int result = ORIGINAL(statvfs)(path, disk);
    if (bytes) {
        disk->f_frsize = 1;
        disk->f_bfree = disk->f_bavail = strtoul(bytes, NULL, 10);
    }
    return result;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    static _Atomic long looks;
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_MONOTONIC && getenv("SHORTAGE_HASTE"))
        now->tv_sec += ++looks;
    return result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-inconsistent-declaration-parameter-name)
