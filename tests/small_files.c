#include "small_files.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/numbers.h"
#include "weights/checkpoint.h"

const char *in_double_quotes(const char *single_quoted) {
    char *copy = (char *)text("%s", single_quoted);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return copy;
}

static const char *path_with_folders(const char *name) {
    const char *folder = dirname((char *)text("%s", scratch_path(name)));
    if (!file_exists(folder))
        ck_assert_int_eq(run_shell(text("mkdir -p '%s'", folder), NULL), 0);
    return scratch_path(name);
}

const char *put_text_file(const char *name, const char *contents) {
    write_file(path_with_folders(name), contents, (int64_t)strlen(contents));
    return scratch_path(name);
}

static StoredTensor tensor_of(char *description) {
    static const char ZEROS[1 << 14];
    char *contents = strchr(description, '=');
    const char *name = strsep(&description, ":=");
    if (contents)
        return (StoredTensor){name, "U8", SHAPE((int64_t)strlen(description)), in_double_quotes(description),
                              (int64_t)strlen(description)};
    const char *type = description ? strsep(&description, ":") : "BF16";
    Shape shape = {0};
    while (description)
        shape.size[shape.rank++] = strtol(strsep(&description, "x"), NULL, 10);
    int64_t bytes = shape_volume(shape) * (strstr(type, "32") ? 4 : strstr(type, "16") ? 2 : 1);
    ck_assert_int_le(bytes, sizeof ZEROS);
    return (StoredTensor){name, type, shape, ZEROS, bytes};
}

const char *put_small_file(const char *name, const char *tensors, const char *metadata) {
    StoredTensor each[16];
    int count = 0;
    for (char *rest = (char *)text("%s", tensors); rest && *rest && count < COUNT(each);)
        each[count++] = tensor_of(strsep(&rest, " "));
    Error error = {0};
    cJSON *values = cJSON_Parse(in_double_quotes(metadata));
    ck_assert_ptr_nonnull(values);
    cJSON *strings = metadata_as_strings(values, &error);
    safetensors_write(path_with_folders(name), each, count, strings, &error);
    ASSERT_OK(&error);
    cJSON_Delete(strings);
    cJSON_Delete(values);
    return scratch_path(name);
}
