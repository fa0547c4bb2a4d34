// How much memory this process may use. Containers and batch jobs set their limit on a control group, where the
// machine's own figure does not show it, and kill the process that passes it.
#include "runtime/device.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/numbers.h"

// No limit if the file is missing or says "max".
static int64_t read_limit(const char *hierarchy, const char *group, const char *name) {
    char path[2 * PATH_MAX], line[32];
    snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", hierarchy, group, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return INT64_MAX;
    int64_t limit = fgets(line, sizeof line, file) ? strtoll(line, NULL, 10) : 0;
    fclose(file);
    return limit > 0 ? limit : INT64_MAX;
}

// Every ancestor's limit binds too. Walking up also finds a container's group where that is mounted as the root.
static int64_t lowest_limit(const char *hierarchy, char *group, const char *name) {
    int64_t limit = read_limit(hierarchy, group, name);
    for (char *slash = strrchr(group, '/'); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        limit = smaller(limit, read_limit(hierarchy, group, name));
    }
    return limit;
}

// The lowest limit on the groups that this process is in, or INT64_MAX.
static int64_t control_group_limit(void) {
    FILE *file = fopen("/proc/self/cgroup", "r");
    if (!file)
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    char line[PATH_MAX]; // "number:controllers:group", with no controllers in version 2
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && !*controllers)
            limit = smaller(limit, lowest_limit("", rest, "memory.max"));
        else if (rest && strstr(controllers, "memory"))
            limit = smaller(limit, lowest_limit("/memory", rest, "memory.limit_in_bytes"));
    }
    fclose(file);
    return limit;
}

// What `ulimit -v` and `ulimit -d` set, as some batch systems do.
static int64_t process_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < INT64_MAX ? (int64_t)limit.rlim_cur : INT64_MAX;
}

int64_t host_available_bytes(void) {
    int64_t machine = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    machine = smaller(machine, smaller(process_limit(RLIMIT_AS), process_limit(RLIMIT_DATA)));
    return smaller(machine, control_group_limit());
}

int64_t obtainable_bytes(const char *meminfo) {
    static const char FIELD[] = "MemAvailable:";
    FILE *file = fopen(meminfo, "r");
    if (!file)
        return 0;
    int64_t kib = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, FIELD, strlen(FIELD)) == 0)
            kib = strtoll(line + strlen(FIELD), NULL, 10);
    fclose(file);
    return kib * 1024;
}

// A small weight is not worth a system call, nor the faults if it is wanted again.
void drop_mapped_pages(const void *start, int64_t bytes) {
    if (bytes < (int64_t)MIB)
        return;
    int64_t page = sysconf(_SC_PAGESIZE), skipped = round_up((intptr_t)start, page) - (intptr_t)start;
    madvise((char *)start + skipped, (size_t)((bytes - skipped) / page * page), MADV_DONTNEED);
}
