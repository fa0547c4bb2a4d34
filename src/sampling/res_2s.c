// With x0 held fixed, a latent's distance from it shrinks in step with sigma: by e^-h over a step of h = ln(sigma /
// next). res_2s takes that part exactly, and lets x0 change linearly between its two predictions.
#include "sampling/res_2s.h"

#include <math.h>

#include "runtime/compute.h"

typedef struct {
    float anchor, earlier_x0, x0, noise;
} Move;

typedef struct {
    Move move;
    struct {
        float anchor, moved, x0, unused;
    } next_anchor;
} StepWeights;

_Static_assert(sizeof(StepWeights) == 2 * sizeof(float[MAX_TERMS]), "a row of the table");

// The noiseless move goes from the anchor `to_earlier` of the way to one prediction, and `to_x0` of the way to the
// other. Then a quarter of the noise's variance at `next` is swapped for fresh noise.
static Move noisy_move(double sigma, double next, double to_earlier, double to_x0) {
    double fresh = next / 2, kept = sqrt(next * next - fresh * fresh), gain = 1 - next + kept;
    double reach = (gain * sigma - kept) / (sigma - next);
    return (Move){(float)(gain - reach * (to_earlier + to_x0)), (float)(reach * to_earlier), (float)(reach * to_x0),
                  (float)fresh};
}

// A short step then shifts its anchor to the latent from which a noiseless move would have reached the noisy midpoint.
// The official code finds that by iterating; this is the point to which it converges.
static StepWeights to_midpoint(double sigma, double next) {
    double midpoint = sqrt(sigma * next), share = 1 - midpoint / sigma;
    StepWeights weights = {noisy_move(sigma, midpoint, 0, share), {.anchor = 1}};
    if (log(sigma / next) < 0.5 && sigma > 0.03)
        weights = (StepWeights){weights.move, {.moved = (float)(1 / (1 - share)), .x0 = (float)(-share / (1 - share))}};
    return weights;
}

static StepWeights from_midpoint(double sigma, double next) {
    double h = log(sigma / next), whole = -expm1(-h), late = 2 * (h - whole) / h;
    return (StepWeights){noisy_move(sigma, next, whole - late, late), {.moved = 1}};
}

Tensor upload_res_2s_weights(Stream *stream, const Schedule *schedule) {
    StepWeights table[MAX_PREDICTIONS];
    int last = schedule->steps - 1;
    for (int i = 0; i < last; i += 2) {
        table[i] = to_midpoint(schedule->sigmas[i], schedule->sigmas[i + 2]);
        table[i + 1] = from_midpoint(schedule->sigmas[i], schedule->sigmas[i + 2]);
    }
    table[last] = (StepWeights){.move = {.x0 = 1}};
    return upload(stream, (const float *)table, schedule->steps, sizeof *table / sizeof(float));
}

Res2s res_2s_begin(Stream *stream, Tensor latent) {
    Tensor anchor = copy_as(stream, F32, latent);
    return (Res2s){anchor, fill(stream, new_like(stream, anchor), 0)};
}

void standardise_noise(Stream *stream, Tensor noise) {
    Tensor moments = new_tensor(stream, F32, 1, MOMENTS);
    LAUNCH(stream, MOMENTS, moments, {moments, noise});
    combine(stream, noise, COMBINE_SUBTRACT, columns_of(moments, MEAN, 1));
    combine(stream, noise, COMBINE_DIVIDE, columns_of(moments, DEVIATION, 1));
    discard(stream, moments);
}

Tensor res_2s_move(Stream *stream, const Res2s *state, Tensor weights, Tensor x0, Tensor noise) {
    Tensor moved = new_like(stream, state->anchor);
    LAUNCH(
        stream, WEIGHTED_SUM, weighted_sum,
        {moved, {state->anchor, state->earlier_x0, x0, noise}, .weights_on_device = columns_of(weights, 0, MAX_TERMS)});
    return moved;
}

void res_2s_keep(Stream *stream, const Res2s *state, Tensor weights, Tensor x0, Tensor moved) {
    LAUNCH(stream, WEIGHTED_SUM, weighted_sum,
           {state->anchor, {state->anchor, moved, x0}, .weights_on_device = columns_of(weights, MAX_TERMS, MAX_TERMS)});
    copy_into(stream, state->earlier_x0, x0);
}
