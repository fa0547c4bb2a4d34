#include "weights/text_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "runtime/json.h"
#include "weights/safetensors.h"

char *read_text_file(const char *path, int most_mib, int64_t *bytes, Error *error) {
    struct stat status;
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > (int64_t)most_mib << 20)) {
        refuse(error, "%s is not a regular file of up to %d MiB. Download it again", path, most_mib);
        return NULL;
    }
    FILE *file = fopen(path, "rbe");
    if (!file) {
        blame_memory_first(error);
        refuse(error, "cannot read %s: %s. Check the path", path, strerror(errno));
        return NULL;
    }
    char *text = allocate(error, status.st_size + 1);
    *bytes = text ? (int64_t)fread(text, 1, (size_t)status.st_size, file) : 0;
    fclose(file);
    if (text && mistaken_download(text, *bytes))
        refuse(error, "%s is %s", path, mistaken_download(text, *bytes));
    if (!failed(error))
        return text;
    free(text);
    return NULL;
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
