// The names of ops, and the patterns that choose among them.
#pragma once

#include "runtime/stream.h"

typedef struct {
    char place[256]; // "stage1/step0/transformer/block2/video_self"
    char op[32];     // "linear", "map:silu"
} OpName;

OpName name_of_op(const Op *op, const OpPlace *place);

// A pattern is alternatives with commas between them. Each is an op's number, a range of numbers, or whole words from
// anywhere in PLACE/OP, with the shell's wildcards.
bool op_matches(const char *pattern, int64_t number, const char *place, const char *op);
void refuse_pattern(const char *flag, const char *pattern, Error *error); // for matching nothing

// Watches a rehearsal, so that a pattern which matches no op can be refused before the long work.
typedef struct {
    OpWatcher watcher;
    const char *pattern;
    int64_t seen;
    bool matched;
} PatternTrial;

PatternTrial pattern_trial(const char *pattern);
