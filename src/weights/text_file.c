#include "weights/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/json.h"
#include "weights/safetensors.h"

// Up to `most` bytes and a NUL, for free() even if this fails.
static char *read_bytes(const char *path, int64_t most, int64_t *count, Error *error) {
    char *bytes = failed(error) ? NULL : allocate(error, most + 1);
    FILE *file = bytes ? fopen(path, "rbe") : NULL;
    *count = file ? (int64_t)fread(bytes, 1, (size_t)most, file) : 0;
    if (!file)
        blame_memory_first(error);
    if (!file || ferror(file))
        refuse(error, "cannot read %s: %s. Check the path", path, strerror(errno));
    if (file)
        fclose(file);
    return bytes;
}

char *read_text_file(const char *path, int most_mib, int64_t *bytes, Error *error) {
    struct stat status = {0};
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > (int64_t)most_mib << 20))
        refuse(error, "%s is not a regular file of up to %d MiB. Download it again", path, most_mib);
    char *text = read_bytes(path, status.st_size, bytes, error);
    if (text && mistaken_download(text, *bytes))
        refuse(error, "%s is %s", path, mistaken_download(text, *bytes));
    if (!failed(error))
        return text;
    free(text);
    return NULL;
}

static char *as_utf8(char *bytes, size_t count, const char *path, Error *error) {
    bool is_utf16 = count >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    size_t mark = count >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0, left = count - mark, room = 2 * count;
    char *text = allocate(error, (int64_t)room + 1), *from = bytes + mark, *to = text;
    iconv_t converter = text ? iconv_open("UTF-8", is_utf16 ? "UTF-16" : "UTF-8") : (iconv_t)-1;
    if (converter == (iconv_t)-1) {
        out_of_memory(error);
        return text;
    }
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    if (left > 0 || text + strlen(text) != to)
        refuse(error, "%s is not text in UTF-8 or UTF-16. Save it as UTF-8", path);
    return text;
}

char *read_lines(const char *path, int most_mib, Error *error) {
    int64_t most = (int64_t)most_mib << 20, count;
    char *bytes = read_bytes(path, most + 1, &count, error);
    if (count > most)
        refuse(error, "%s is over %d MiB. Split it", path, most_mib);
    char *text = failed(error) ? NULL : as_utf8(bytes, (size_t)count, path, error), *to = text;
    free(bytes);
    if (failed(error)) {
        free(text);
        return NULL;
    }
    for (const char *from = text; *from; from++)
        if (from[0] != '\r' || from[1] != '\n')
            *to++ = (char)(*from == '\r' ? '\n' : *from);
    *to = '\0';
    return text;
}

cJSON *read_json_file(const char *path, int most_mib, Error *error) {
    int64_t bytes, stop = 0;
    char *text = read_text_file(path, most_mib, &bytes, error);
    cJSON *value = text ? json_parse(text, bytes, &stop, error) : NULL;
    if (text && !value)
        refuse(error, "%s is not JSON in UTF-8, from byte %" PRId64 " on. Mend it there, or download it again", path,
               stop);
    free(text);
    return value;
}
