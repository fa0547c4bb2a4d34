// A file is what its name says: which extensions suit which format.
#include "media/output_file.h"

#include <ctype.h>
#include <string.h>

// In these lists each extension has a space on both sides. A format's first is the one to suggest.
static const struct {
    const char *name, *extensions;
} FORMATS[] = {
    [AS_MP4] = {"MP4", " mp4 m4v "},
    [AS_WAV] = {"WAV", " wav wave "},
    [AS_PNG] = {"PNG", " png "},
    [AS_SVG] = {"SVG", " svg xml "},
    [AS_HTML] = {"HTML", " html htm "},
    [AS_MARKDOWN] = {"Markdown", " md markdown txt log "},
    [AS_JSON] = {"JSON", " json txt log "},
    [AS_JSON_LINES] = {"JSON Lines", " jsonl ndjson ops txt log "},
    [AS_SAFETENSORS] = {"safetensors", " safetensors sft "},
};

static bool is_among(const char *extension, const char *list) {
    char word[16];
    return snprintf(word, sizeof word, " %s ", extension) < (int)sizeof word && strcasestr(list, word);
}

// No list holds every format, but nearly all have an extension of up to four letters and digits. So any such ending
// counts as one, unless it is a number ("cfg-3.5") or a usual name for a scratch file.
static bool names_a_format(const char *extension) {
    bool is_word = strlen(extension) <= 4, has_letter = false;
    for (const char *at = extension; *at; at++) {
        is_word &= isalnum((unsigned char)*at) != 0;
        has_letter |= isalpha((unsigned char)*at) != 0;
    }
    if (is_word && has_letter)
        return !is_among(extension, " tmp temp part new old bak out bin dat dump ");
    return is_among(extension, " safetensors jsonl ndjson markdown xhtml mjpeg pickle parquet pftrace ");
}

bool output_check_name(const char *path, OutputFormat format, Error *error) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    if (!dot || dot == name)
        return true;
    if (format == AS_FOLDER) // folders have all sorts of endings, so only the likely mistakes are refused
        return !is_among(dot + 1, " mp4 mov mkv webm avi gif png jpg jpeg webp html zip tar gz ") ||
               refuse(error, "%s is named as a file, and this output is a folder. Leave out the %s", path, dot);
    const char *right = FORMATS[format].extensions;
    return !names_a_format(dot + 1) || is_among(dot + 1, right) ||
           refuse(error, "%s is named as a %s file, and this output is %s. End its name in .%.*s", path, dot,
                  FORMATS[format].name, (int)strcspn(right + 1, " "), right + 1);
}
