// Text: building it in an array or in memory, in the C locale, and making other people's safe to show.
#pragma once

#include "runtime/error.h"
#include <locale.h>
#include <stdio.h>
#include <string.h>

// Formats onto the end of the string in `array`, and drops what does not fit.
#define APPEND(array, ...) snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

static inline bool has_prefix(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool has_suffix(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

// A quick hash, for telling things apart, that goes on from `hash`. It is no defence against a forger.
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count);
uint64_t hash_text(uint64_t hash, const char *text);

// A file's name or contents may hold any bytes, while JSON takes only Unicode and a terminal obeys control characters.
// This gives a copy for free(), in which each such byte is a '?' or a space. NULL with the error set.
char *legible(const char *text, Error *error);

// A stdio stream that writes into memory. open_memstream() would drop what it had no room for, and report nothing.
typedef struct {
    FILE *stream;
    char *bytes;
    int64_t length, capacity;
} MemoryFile;

// NULL if there is no memory. The file must stay where it is, and be closed even then.
FILE *memory_file_open(MemoryFile *file);

// All that was written and a NUL, for free(). NULL with the error set.
char *memory_file_close(MemoryFile *file, Error *error);

// ---- Our files and messages have decimal points, even if the host program's locale has commas. The locale is changed
// only for this thread, and is put back at the end of the enclosing block.

// The first statement of each public function that returns an Ltx2Status, and of each thread that formats text.
#define IN_C_LOCALE SavedLocale saved_locale __attribute__((cleanup(restore_locale), unused)) = use_c_locale()

// Makes a call to one of the host's callbacks in the host's locale, and has its value.
#define CALL_HOST(call)                                                                                                \
    ({                                                                                                                 \
        SavedLocale our_locale __attribute__((cleanup(restore_locale), unused)) = use_host_locale();                   \
        call;                                                                                                          \
    })

typedef struct {
    locale_t in_use, hosts;
} SavedLocale;

SavedLocale use_c_locale(void);
SavedLocale use_host_locale(void);
void restore_locale(const SavedLocale *saved);
