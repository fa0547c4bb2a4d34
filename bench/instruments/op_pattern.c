#include "bench/instruments/op_dump.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/op_facts.h"
#include "runtime/text.h"

OpName name_of_op(const Op *op, const OpPlace *place) {
    OpName name = {0};
    for (PlaceLevel level = 0; level < PLACE_LEVELS; level++) {
        if (!place->at[level].name)
            continue;
        APPEND(name.place, "%s%s", name.place[0] ? "/" : "", place->at[level].name);
        if (place->at[level].number != UNNUMBERED)
            APPEND(name.place, "%" PRId64, place->at[level].number);
    }
    APPEND(name.op, "%s", op_name(op->kind));
    if (op_function(op))
        APPEND(name.op, ":%s", op_function(op));
    return name;
}

static bool is_in_range(const char *range, int64_t number) {
    char *end;
    int64_t first = strtoll(range, &end, 10), last = *end == '-' ? strtoll(end + 1, &end, 10) : first;
    return (!*end || *end == ',') && first <= number && number <= last;
}

// Both sides get a slash at each end, so that block1 does not match block10.
static bool has_words(const char *words, int length, const char *place, const char *op) {
    char pattern[512], name[sizeof(OpName) + 3];
    length -= length > 0 && words[length - 1] == '/';
    snprintf(pattern, sizeof pattern, "*/%.*s/*", length, words);
    snprintf(name, sizeof name, "/%s/%s/", place, op);
    return fnmatch(pattern, name, 0) == 0;
}

bool op_matches(const char *pattern, int64_t number, const char *place, const char *op) {
    for (pattern += strspn(pattern, ", "); *pattern; pattern += strspn(pattern, ", ")) {
        int length = (int)strcspn(pattern, ",");
        if (isdigit((unsigned char)*pattern) ? is_in_range(pattern, number) : has_words(pattern, length, place, op))
            return true;
        pattern += length;
    }
    return false;
}

void refuse_pattern(const char *flag, const char *pattern, Error *error) {
    refuse(error,
           "%s '%.500s' matches no op. Give numbers, as 120-150, or whole words of a place, as "
           "'stage1/step0/*/block1'. 'ltx2 inspect' lists a dump's places",
           flag, pattern);
}

static void try_op(OpWatcher *watcher, const Stream *stream, const Op *op, const OpPlace *place) {
    PatternTrial *trial = (PatternTrial *)watcher;
    if (trial->matched)
        return;
    OpName name = name_of_op(op, place);
    trial->matched = op_matches(trial->pattern, trial->seen++, name.place, name.op);
}

PatternTrial pattern_trial(const char *pattern) {
    return (PatternTrial){{try_op}, pattern, .matched = pattern && strcmp(pattern, "none") == 0};
}
