#include "runtime/text.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "runtime/numbers.h"

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        hash = scramble(hash + ((const unsigned char *)bytes)[i]);
    return hash;
}

uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, strlen(text));
}

char *legible(const char *text, Error *error) {
    char *copy = formatted(error, "%s", text);
    for (char *at = copy; at && *at;) {
        utf8proc_int32_t character;
        int length = (int)utf8proc_iterate((const utf8proc_uint8_t *)at, -1, &character);
        if (length > 0 && utf8proc_category(character) != UTF8PROC_CATEGORY_CC)
            at += length;
        else if (strchr("\t\r\n", *at))
            *at++ = ' ';
        else
            *at++ = '?';
    }
    return copy;
}

static ssize_t append(void *context, const char *bytes, size_t count) {
    MemoryFile *file = context;
    if (!MAKE_ROOM(&(Error){0}, file->bytes, file->length + (int64_t)count, file->capacity))
        return 0; // which the stream remembers
    memcpy(file->bytes + file->length, bytes, count);
    file->length += (int64_t)count;
    file->bytes[file->length] = '\0';
    return (ssize_t)count;
}

FILE *memory_file_open(MemoryFile *file) {
    *file = (MemoryFile){.stream = fopencookie(file, "w", (cookie_io_functions_t){.write = append})};
    return file->stream;
}

char *memory_file_close(MemoryFile *file, Error *error) {
    bool whole = file->stream && !ferror(file->stream);
    if (file->stream && fclose(file->stream) == 0 && whole)
        return file->bytes ? file->bytes : allocate(error, 1);
    free(file->bytes);
    out_of_memory(error);
    return NULL;
}

// ---- The locale

static _Thread_local locale_t hosts; // 0 outside a public function, and uselocale(0) changes nothing

SavedLocale use_c_locale(void) {
    locale_t c = newlocale(LC_ALL_MASK, "C", (locale_t)0); // a constant in glibc and musl, so there is nothing to free
    SavedLocale saved = {uselocale(c), hosts};
    if (saved.in_use != c) // one public function may call another
        hosts = saved.in_use;
    return saved;
}

SavedLocale use_host_locale(void) {
    return (SavedLocale){uselocale(hosts), hosts};
}

void restore_locale(const SavedLocale *saved) {
    uselocale(saved->in_use);
    hosts = saved->hosts;
}
