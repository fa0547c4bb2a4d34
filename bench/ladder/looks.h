// The gate for the chapters that change the bytes: how far each moves the clip, from the chapter before it and from the
// same job in f32 without tiles.
#pragma once

#include "bench/compare/comparison.h"

typedef enum { NOT_JUDGED, CLOSER, AS_CLOSE, FURTHER } Closeness;

typedef struct {
    Comparison comparison; // with the chapter before; zeroed if there is none

    // Mean squares, or NAN. The first is from the whole job in f32. The second is from the same latents decoded in f32,
    // so it is the decoder's error without the sampler's, which is often much larger.
    double reference_error, decoder_error;
    bool was_tiled;      // known if there is a decoder's error
    Closeness closeness; // of a chapter that promises it
} Look;

Closeness judge_closeness(double error_before, double error_after);
const char *closeness_name(Closeness closeness);

typedef struct Ladder Ladder;
typedef struct Contender Contender;

// The clips that are held while the first runs go up the ladder.
typedef struct {
    ClipReader before, reference, decoder_reference;
    bool has_tried_reference;
} KeptClips;

enum { MOST_KEPT_CLIPS = 4 }; // those, and the chapter's own

bool changes_look(const Ladder *ladder); // whether any of its chapters does, on a device that computes
bool keeps_clip(const Ladder *ladder, const Contender *contender);
int reference_runs(const Ladder *ladder);

// Fills in the contender's look, making the references when it first needs them. `clip` becomes the one before.
void study_look(Ladder *ladder, Contender *contender, ClipReader *clip, KeptClips *kept, Error *error);
void close_kept_clips(KeptClips *kept);
