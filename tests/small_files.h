// Files that have the names and the metadata of a checkpoint, and next to no weights.
#pragma once

#include "harness.h"

const char *in_double_quotes(const char *single_quoted); // so that JSON can be written without backslashes

// Writes a file under the test's folder, with any folders that it needs, and returns its path.
const char *put_text_file(const char *name, const char *contents);

// The same for a safetensors file of zeros. `tensors` has spaces between them, and each is NAME, or
// NAME:TYPE:ROWSxCOLUMNS, or NAME=TEXT for bytes. `metadata` is single-quoted JSON, whose values are turned into
// strings.
const char *put_small_file(const char *name, const char *tensors, const char *metadata);
