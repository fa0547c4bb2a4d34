// Checkpoints and dumps are mapped into memory. If one is cut short or its disk goes away, the next read of it raises
// SIGBUS, in whichever thread that is. Signals belong to the program and not to the library, so they are handled here.
// The handler notes the file's name and puts zeros in its place. The job then limps on to its next progress report, is
// cancelled there, and removes its temporary files as usual.
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/cli.h"

enum { LINE_SIZE = PATH_MAX + 128 };

static char first_lost[LINE_SIZE];
static atomic_bool has_lost_one;
static struct sigaction action_before;

const char *lost_file(void) {
    return has_lost_one ? first_lost : NULL;
}

// Without stdio, whose locks the interrupted thread may hold.
static bool read_line(int file, char line[LINE_SIZE]) {
    int length = 0;
    while (length < LINE_SIZE - 1 && read(file, &line[length], 1) == 1 && line[length] != '\n')
        length++;
    line[length] = '\0';
    return length > 0;
}

// A line of /proc/self/maps reads "start-end permissions offset device inode path". False if the fault is not a file's.
static bool replace_with_zeros(uintptr_t address, int maps) {
    static char line[LINE_SIZE];
    while (read_line(maps, line)) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (address < start || address >= end)
            continue;
        const char *path = strchr(rest, '/');
        if (!path) // another thread met the same file, and has been here first
            return has_lost_one && strncmp(rest, " r--p", 5) == 0;
        if (strncmp(rest, " r--s", 5) != 0)
            return false;
        if (!has_lost_one)
            memcpy(first_lost, path, strlen(path) + 1);
        has_lost_one = true;
        monitor_cancel();
        return mmap((void *)start, end - start, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
               MAP_FAILED;
    }
    return false;
}

static void on_bus_error(int number, siginfo_t *fault, void *context) {
    static atomic_flag busy = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&busy))
        continue;
    int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (fault->si_code != BUS_ADRERR || !replace_with_zeros((uintptr_t)fault->si_addr, maps)) {
        sigaction(SIGBUS, &action_before, NULL);
        raise(SIGBUS);
    }
    close(maps);
    atomic_flag_clear(&busy);
}

void catch_bus_errors(void) {
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO}, &action_before);
}
