// cJSON, made safe against a failed allocation. Alone, it answers NULL both for that and for a damaged text, and it
// leaves out of a tree whatever it had no memory for.
#pragma once

#include <cJSON.h>

#include "runtime/error.h"

// ---- Reading

// The whole text, which need not end in a NUL, as one value. NULL if memory ran out, which sets the error, or if it is
// not JSON, which does not. `stop` gets the offset at which it stops being JSON, and may be NULL.
cJSON *json_parse(const char *text, int64_t bytes, int64_t *stop, Error *error);

bool json_equals(const cJSON *value, const char *text, Error *error); // `text` is ours, and is JSON

// ---- Building. A tree remembers that something is missing from it, so it needs one check, at the end

// Takes the value and returns it, or NULL. The name is NULL in an array. Either node may be NULL for want of memory.
cJSON *json_add(cJSON *parent, const char *name, cJSON *value);

cJSON *json_add_object(cJSON *parent, const char *name);
cJSON *json_add_array(cJSON *parent, const char *name);
void json_add_string(cJSON *parent, const char *name, const char *text);
void add_legibly(cJSON *parent, const char *name, const char *text, Error *error); // see `legible`
void json_add_number(cJSON *parent, const char *name, double number);
void json_add_bool(cJSON *parent, const char *name, bool value);

bool json_check(const cJSON *tree, Error *error);

// Checks the tree too. A text for cJSON_free(), or NULL with the error set.
char *json_print(const cJSON *tree, bool indented, Error *error);
