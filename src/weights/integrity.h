// Two faults of a checkpoint that its header cannot show: bytes that were never downloaded, and bytes that change while
// they are in use. Either would give a wrong clip and no error.
#pragma once

#include "weights/safetensors.h"

// Call it before the tensors are used. Synthetic weights have no file, and pass each of these.
bool watch_file(Safetensors *file, Error *error);

// Refuses a watched file that has its full length, but zeros in place of a part that was not downloaded.
bool check_downloaded(const Safetensors *file, Error *error);

// Fails if a watched file has been written to. One that was moved, deleted or replaced by a rename has not: the mapping
// keeps the bytes that it had.
bool check_unchanged(const Safetensors *file, Error *error);
