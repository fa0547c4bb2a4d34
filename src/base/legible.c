#include "base/legible.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/json.h"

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

void add_legibly(cJSON *json, const char *name, const char *text, Error *error) {
    char *copy = legible(text, error);
    json_add_string(json, name, copy);
    free(copy);
}
