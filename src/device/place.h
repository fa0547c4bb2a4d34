// Where in a job an op is, such as stage1/step0/transformer/block2/video_self. Only --dump-ops reads it.
#pragma once

#include <stdint.h>

// From the outside in. Any may be left out.
typedef enum { AT_STAGE, AT_STEP, AT_PART, AT_PASS, AT_LAYER, AT_SUBLAYER, PLACE_LEVELS } PlaceLevel;

enum { UNNUMBERED = -1 };

typedef struct {
    struct {
        const char *name; // a constant, or NULL
        int64_t number;
    } at[PLACE_LEVELS];
} OpPlace;
