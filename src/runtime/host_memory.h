// The process's own memory: what the system's files say of it, and giving pages back.
#pragma once

#include <stdint.h>

// The lowest memory limit, in version 1 or 2, on the control groups that the file `membership` lists and on their
// ancestors. `mount` is the folder that holds the groups. INT64_MAX if there is none.
int64_t control_group_limit(const char *membership, const char *mount);

// What could be allocated now without swapping, by the file `meminfo`: the free memory, and the caches that the system
// would give up. 0 if the file does not say.
int64_t obtainable_bytes(const char *meminfo);

// Takes part of a mapped file out of the process's resident memory. Reading it again brings it back.
void drop_mapped_pages(const void *start, int64_t bytes);
