// Changes one node of a JSON tree. Changing a byte of its text nearly always makes something that is not JSON, which
// tests the parser and nothing behind it.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/numbers.h"
#include "tests/fuzz/fuzz.h"

int64_t below(Mutator *mutator, int64_t limit) {
    mutator->state = scramble(mutator->state);
    return (int64_t)(mutator->state % (uint64_t)larger(limit, 1));
}

bool append_bytes(Input *input, const void *bytes, int64_t size) {
    if (size > MAX_INPUT_BYTES - input->size)
        return false;
    memcpy(input->bytes + input->size, bytes, (size_t)size);
    input->size += size;
    return true;
}

bool append_json(Input *input, const cJSON *value) {
    char *text = cJSON_PrintUnformatted(value);
    bool fits = text && append_bytes(input, text, (int64_t)strlen(text));
    cJSON_free(text);
    return fits;
}

// ---- New values

typedef struct {
    cJSON *parent, *node;
} Place;

// Its count of nodes, up to a limit, so that a vocabulary's many pieces do not crowd out the settings beside it.
static int64_t weight_of(const cJSON *node) {
    enum { HEAVIEST = 48 };
    int64_t weight = 1;
    for (const cJSON *child = node->child; child && weight < HEAVIEST; child = child->next)
        weight += weight_of(child);
    return smaller(weight, HEAVIEST);
}

static cJSON *any_child(const cJSON *parent, Mutator *mutator) {
    cJSON *chosen = parent->child;
    int64_t total = 0;
    for (cJSON *child = parent->child; child; child = child->next) {
        int64_t weight = weight_of(child);
        total += weight;
        chosen = below(mutator, total) < weight ? child : chosen;
    }
    return chosen;
}

// Mostly a leaf.
static Place any_place(cJSON *root, Mutator *mutator) {
    Place place = {NULL, root};
    while (place.node->child && (!place.parent || below(mutator, 20) != 0))
        place = (Place){place.node, any_child(place.node, mutator)};
    return place;
}

static double new_number(double old, Mutator *mutator) {
    static const double EDGES[] = {0,      -1,         0.5,    1e-29,  1e-38,      1e29,   1e38,   1e300,
                                   0x1p20, 0x1p20 + 1, 0x1p31, 0x1p32, 0x1p31 - 1, 0x1p52, 0x1p53, 0x1p63};
    switch (below(mutator, 8)) {
    case 0: return old + (below(mutator, 2) ? 1 : -1);
    case 1: return below(mutator, 2) ? old * 2 : floor(old / 2);
    case 2: return EDGES[below(mutator, COUNT(EDGES))];
    case 3: return (double)(1 << below(mutator, 21));
    case 4: return (double)((1 << (10 + below(mutator, 11))) - below(mutator, 3));
    case 5: return (double)(1 + below(mutator, 70));
    default: return (double)(1 + below(mutator, 5));
    }
}

typedef struct {
    char text[320]; // longer than any name that a reader has room for
} Word;

static const char *any_word(Mutator *mutator) {
    int count = 0;
    while (mutator->words[count])
        count++;
    return mutator->words[below(mutator, count)];
}

static Word new_word(const char *old, Mutator *mutator) {
    Word word = {""};
    int64_t how = below(mutator, 8);
    snprintf(word.text, sizeof word.text, "%s%s", how < 3 || !old ? "" : old, how < 4 ? any_word(mutator) : "");
    size_t length = strlen(word.text);
    if (how == 4)
        memset(word.text + length, 'x', (size_t)below(mutator, (int64_t)(sizeof word.text - length)));
    if (how > 4)
        word.text[mutator->change_bytes((uint8_t *)word.text, length + (length == 0), sizeof word.text - 1)] = '\0';
    return word;
}

static cJSON *any_value(cJSON *root, Mutator *mutator) {
    switch (below(mutator, 10)) {
    case 0: return cJSON_CreateNull();
    case 1: return cJSON_CreateBool(below(mutator, 2) != 0);
    case 2: return cJSON_CreateArray();
    case 3: return cJSON_CreateObject();
    case 4: return cJSON_CreateString(any_word(mutator));
    case 5:
    case 6: return cJSON_Duplicate(any_place(root, mutator).node, true);
    default: return cJSON_CreateNumber(new_number(1, mutator));
    }
}

static cJSON *similar_value(cJSON *root, const cJSON *old, Mutator *mutator) {
    if (cJSON_IsNumber(old))
        return cJSON_CreateNumber(new_number(old->valuedouble, mutator));
    if (cJSON_IsString(old))
        return cJSON_CreateString(new_word(old->valuestring, mutator).text);
    return cJSON_IsBool(old) ? cJSON_CreateBool(cJSON_IsFalse(old)) : any_value(root, mutator);
}

// ---- Changes

static void add(cJSON *parent, const char *name, cJSON *value) {
    if (cJSON_IsObject(parent))
        cJSON_AddItemToObject(parent, name, value);
    else
        cJSON_AddItemToArray(parent, value);
}

static void replace(Place place, cJSON *value) {
    cJSON_free(value->string);
    value->string = place.node->string;
    place.node->string = NULL;
    cJSON_ReplaceItemViaPointer(place.parent, place.node, value);
}

// Sizes often have to agree with each other before a reader goes further.
static void replace_everywhere(cJSON *node, double old, double number) {
    if (cJSON_IsNumber(node) && node->valuedouble == old)
        cJSON_SetNumberHelper(node, number);
    for (cJSON *child = node->child; child; child = child->next)
        replace_everywhere(child, old, number);
}

static void replace_in_lists(cJSON *node, double number) {
    for (cJSON *child = node->child; child; child = child->next) {
        if (cJSON_IsArray(node) && cJSON_IsNumber(child))
            cJSON_SetNumberHelper(child, number);
        replace_in_lists(child, number);
    }
}

void mutate_json(cJSON *root, Mutator *mutator) {
    Place place = any_place(root, mutator);
    if (!place.parent)
        return;
    cJSON *parent = place.parent, *node = place.node;
    switch (below(mutator, 16)) {
    case 0: cJSON_Delete(cJSON_DetachItemViaPointer(parent, node)); break;
    case 1: add(parent, new_word(node->string, mutator).text, cJSON_DetachItemViaPointer(parent, node)); break;
    case 2: add(parent, new_word(node->string, mutator).text, cJSON_Duplicate(node, true)); break;
    case 3: add(cJSON_IsObject(node) ? node : parent, any_word(mutator), any_value(root, mutator)); break;
    case 4: replace(place, any_value(root, mutator)); break;
    case 5: replace_everywhere(root, node->valuedouble, new_number(node->valuedouble, mutator)); break;
    case 6: replace_in_lists(parent, new_number(node->valuedouble, mutator)); break;
    default: replace(place, similar_value(root, node, mutator));
    }
}
