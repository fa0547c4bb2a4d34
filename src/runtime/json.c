#include "runtime/json.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/text.h"

// From a terminated copy: given only a length, cJSON ignores what follows the first value, and before 1.7.18 it can
// read past the end of a text that was cut short.
cJSON *json_parse(const char *text, int64_t bytes, int64_t *stop, Error *error) {
    char *copy = allocate(error, bytes + 1);
    if (!copy)
        return NULL;
    const char *end = memcpy(copy, text, (size_t)bytes);
    errno = 0; // cJSON's allocation hooks would tell us too, but they belong to the whole process
    cJSON *value = cJSON_ParseWithOpts(copy, &end, true);
    if (!value && errno == ENOMEM)
        out_of_memory(error);
    if (stop)
        *stop = end - copy;
    free(copy);
    return value;
}

bool json_equals(const cJSON *value, const char *text, Error *error) {
    cJSON *other = cJSON_Parse(text);
    bool equal = other ? cJSON_Compare(value, other, true) : out_of_memory(error);
    cJSON_Delete(other);
    return equal;
}

cJSON *json_add(cJSON *parent, const char *name, cJSON *value) {
    if (name ? cJSON_AddItemToObject(parent, name, value) : cJSON_AddItemToArray(parent, value))
        return value;
    cJSON_Delete(value);
    if (parent)
        parent->type = cJSON_Invalid; // which cJSON will not print
    return NULL;
}

cJSON *json_add_object(cJSON *parent, const char *name) {
    return json_add(parent, name, cJSON_CreateObject());
}

cJSON *json_add_array(cJSON *parent, const char *name) {
    return json_add(parent, name, cJSON_CreateArray());
}

void json_add_string(cJSON *parent, const char *name, const char *text) {
    json_add(parent, name, cJSON_CreateString(text));
}

void json_add_number(cJSON *parent, const char *name, double number) {
    json_add(parent, name, cJSON_CreateNumber(number));
}

void json_add_bool(cJSON *parent, const char *name, bool value) {
    json_add(parent, name, cJSON_CreateBool(value));
}

bool json_check(const cJSON *tree, Error *error) {
    if (!tree || cJSON_IsInvalid(tree))
        return out_of_memory(error);
    for (const cJSON *child = tree->child; child; child = child->next)
        if (!json_check(child, error))
            return false;
    return true;
}

char *json_print(const cJSON *tree, bool indented, Error *error) {
    char *text = indented ? cJSON_Print(tree) : cJSON_PrintUnformatted(tree);
    if (!text)
        out_of_memory(error);
    return text;
}

void add_legibly(cJSON *parent, const char *name, const char *text, Error *error) {
    char *copy = legible(text, error);
    json_add_string(parent, name, copy);
    free(copy);
}
