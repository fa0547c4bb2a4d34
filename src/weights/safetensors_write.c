// Writes a safetensors file: the tensors in the order given, after a header that is padded to align the first.
#include <stdio.h>
#include <string.h>

#include "runtime/json.h"
#include "runtime/numbers.h"
#include "weights/safetensors.h"

static void add_sizes(cJSON *entry, const char *key, Shape sizes) {
    cJSON *list = json_add_array(entry, key);
    for (int i = 0; i < sizes.rank; i++)
        json_add(list, NULL, cJSON_CreateNumber((double)sizes.size[i]));
}

static char *header_text(const StoredTensor *tensors, int64_t count, const cJSON *metadata, Error *error) {
    cJSON *header = cJSON_CreateObject();
    if (metadata)
        json_add(header, "__metadata__", cJSON_Duplicate(metadata, true));
    for (int64_t i = 0, offset = 0; i < count; offset += tensors[i++].bytes) {
        cJSON *entry = json_add_object(header, tensors[i].name);
        json_add_string(entry, "dtype", tensors[i].type);
        add_sizes(entry, "shape", tensors[i].shape);
        add_sizes(entry, "data_offsets", SHAPE(offset, offset + tensors[i].bytes));
    }
    char *text = json_print(header, false, error);
    cJSON_Delete(header);
    return text;
}

void safetensors_print(FILE *file, const StoredTensor *tensors, int64_t count, const cJSON *metadata, Error *error) {
    char *header = header_text(tensors, count, metadata, error);
    if (!header)
        return;
    int64_t length = round_up((int64_t)strlen(header), 8);
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%-*s", (int)length, header);
    for (int64_t i = 0; i < count && !ferror(file); i++)
        fwrite(tensors[i].data, 1, (size_t)tensors[i].bytes, file);
    cJSON_free(header);
}

bool safetensors_write(const char *path, const StoredTensor *tensors, int64_t count, const cJSON *metadata,
                       Error *error) {
    FILE *file = fopen(path, "wb");
    if (!file)
        return fail_to_write(error, path);
    safetensors_print(file, tensors, count, metadata, error);
    bool damaged = ferror(file);
    return fclose(file) != 0 || damaged ? fail_to_write(error, path) : !failed(error);
}
