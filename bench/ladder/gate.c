// One wrong bit spreads to everything that is computed from it, so only the first difference points at the cause.
#include "bench/ladder/gate.h"

#include <inttypes.h>
#include <stdio.h>

#include "model/transformer.h"
#include "runtime/numbers.h"

// A piece that only one of the runs has is a difference too. -1 if there is none.
static int64_t first_unequal_piece(const Trail *a, const Trail *b, Digest digest) {
    int64_t shared = smaller(a->count[digest], b->count[digest]);
    for (int64_t piece = 0; piece < shared; piece++)
        if (memcmp(&a->of[digest][piece], &b->of[digest][piece], sizeof(Footprint)) != 0)
            return piece;
    return a->count[digest] == b->count[digest] ? -1 : shared;
}

Difference first_difference(const Trail *a, const Trail *b) {
    Difference difference = {""};
    int64_t latent = first_unequal_piece(a, b, DIGEST_LATENTS), frame = first_unequal_piece(a, b, DIGEST_FRAMES);
    if (latent >= 0) {
        int64_t step = latent / MODALITIES;
        bool is_second = step >= a->first_stage_steps;
        snprintf(difference.text, sizeof difference.text, "the %s latent of stage %d, step %" PRId64,
                 latent % MODALITIES == VIDEO ? "video" : "audio", is_second ? 2 : 1,
                 is_second ? step - a->first_stage_steps : step);
    } else if (first_unequal_piece(a, b, DIGEST_AUDIO) >= 0) {
        snprintf(difference.text, sizeof difference.text, "the sound");
    } else if (frame >= 0) {
        snprintf(difference.text, sizeof difference.text, "frame %" PRId64, frame);
    }
    return difference;
}
