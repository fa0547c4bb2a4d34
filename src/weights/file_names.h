// What a file's name tells that its header cannot: dev and distilled weights have equal headers, and upscalers and most
// LoRAs state no version. Only the last part of a path counts, in either case.
#pragma once

#include <stdbool.h>

const char *file_name(const char *path);
bool file_name_holds(const char *path, const char *text);

// "2.0", "2.3" or "2.5" however it is spelled, "0.9" for LTX-Video, or empty.
const char *version_in_name(const char *path);

bool is_named_dev(const char *path);

// Whether it has only the words of the released files' names. A fine-tune or a merge has some of its own.
bool is_named_as_released(const char *path);

// The same as far as the word "lora", so that a resized copy counts, and anime_lora_for_distilled does not.
bool is_named_distilled_lora(const char *path);
