// A file is what its name says. Other programs go by the extension, so one that promises another format is refused.
#pragma once

#include "runtime/error.h"

typedef enum {
    AS_MP4,
    AS_WAV,
    AS_PNG,
    AS_SVG,
    AS_HTML,
    AS_MARKDOWN,
    AS_JSON,
    AS_JSON_LINES,
    AS_SAFETENSORS,
    AS_FOLDER,
} OutputFormat;

// A name that promises nothing, such as "clip", "clip.tmp" or "/dev/stdout", suits every format.
bool output_check_name(const char *path, OutputFormat format, Error *error);
