// Reads settings out of a checkpoint's JSON. Every refusal goes through config_check(), which quotes what it found.
#include "weights/config.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/json.h"

const cJSON *json_at(const cJSON *node, const char *key) {
    while (node && *key) {
        char name[128];
        size_t length = strcspn(key, ".");
        snprintf(name, sizeof name, "%.*s", (int)length, key);
        node = cJSON_IsObject(node) ? cJSON_GetObjectItemCaseSensitive(node, name) : NULL;
        key += length + (key[length] == '.');
    }
    return node;
}

Config config_of(const Checkpoint *checkpoint, const char *key, Error *error) {
    Config root = {checkpoint->metadata, checkpoint, error};
    config_check(root, key, cJSON_IsObject(json_at(root.node, key)), "the model's settings");
    return config_in(root, key);
}

Config config_in(Config config, const char *key) {
    config.node = json_at(config.node, key);
    return config;
}

Config config_item(Config list, int index) {
    list.node = cJSON_GetArrayItem(list.node, index);
    return list;
}

bool config_check(Config config, const char *key, bool holds, const char *expected) {
    if (holds)
        return true;
    bool in_folder = config.checkpoint->members != NULL;
    const cJSON *node = json_at(config.node, key);
    char *found = node && !failed(config.error) ? json_print(node, false, config.error) : NULL;
    refuse(config.error, "%s: %s%s in its %s is %.100s, but it must be %s. Use the file as %s released it",
           config.checkpoint->path, *key ? "the setting " : "an item of a list", key,
           in_folder ? "config.json" : "metadata", found ? found : "missing", expected,
           in_folder ? "Google" : "Lightricks");
    cJSON_free(found);
    return false;
}

int config_length(Config config, const char *key, int most) {
    const cJSON *list = json_at(config.node, key);
    int length = cJSON_IsArray(list) ? cJSON_GetArraySize(list) : 0;
    char expected[64];
    snprintf(expected, sizeof expected, "a list of 1 to %d items", most);
    return config_check(config, key, length >= 1 && length <= most, expected) ? length : 1;
}

static bool is_size(const cJSON *node, int most) {
    double size = cJSON_GetNumberValue(node);
    return size >= 1 && size <= most && size == floor(size);
}

int64_t config_size_up_to(Config config, const char *key, int most) {
    const cJSON *size = json_at(config.node, key);
    if (is_size(size, most))
        return size->valueint;
    char expected[64];
    snprintf(expected, sizeof expected, "a whole number from 1 to %d", most);
    config_check(config, key, false, expected);
    return 1;
}

int64_t config_size(Config config, const char *key) {
    return config_size_up_to(config, key, MAX_SETTING);
}

int64_t config_size_or(Config config, const char *key, int64_t otherwise) {
    return json_at(config.node, key) ? config_size(config, key) : otherwise;
}

float config_number(Config config, const char *key) {
    double number = cJSON_GetNumberValue(json_at(config.node, key));
    return config_check(config, key, number > 1e-30 && number < 1e30, "a number above 0") ? (float)number : 1;
}

float config_number_or(Config config, const char *key, float otherwise) {
    return json_at(config.node, key) ? config_number(config, key) : otherwise;
}

bool config_switch(Config config, const char *key, bool otherwise) {
    const cJSON *value = json_at(config.node, key);
    return value && config_check(config, key, cJSON_IsBool(value), "true or false") ? cJSON_IsTrue(value) : otherwise;
}

Grid config_grid(Config config, const char *key) {
    Grid grid = {0};
    const cJSON *list = json_at(config.node, key);
    bool valid = cJSON_IsArray(list) && cJSON_GetArraySize(list) == AXES;
    for (int axis = 0; valid && axis < AXES; axis++) {
        const cJSON *size = cJSON_GetArrayItem(list, axis);
        valid = is_size(size, 64);
        grid.axis[axis] = size->valueint;
    }
    return config_check(config, key, valid, "three sizes up to 64") ? grid : grid_of(1, 1, 1);
}

bool config_is(Config config, const char *key, const char *json) {
    return json_equals(json_at(config.node, key), json, config.error);
}

void config_require(Config config, const char *key, const char *json) {
    config_check(config, key, config_is(config, key, json), json);
}

void config_assume(Config config, const char *key, const char *json) {
    if (json_at(config.node, key))
        config_require(config, key, json);
}
