#include "sampling/guidance.h"

_Static_assert((int)PASSES <= (int)MAX_TERMS, "one op combines the passes");

bool makes_pass(const Guidance *guidance, Pass pass) {
    return pass == PASS_PLAIN || guidance->of[VIDEO].push[pass] != 0 || guidance->of[AUDIO].push[pass] != 0;
}

PassList passes_of(const Guidance *guidance) {
    PassList passes = {0};
    for (Pass pass = PASS_PLAIN; pass < PASSES; pass++)
        if (makes_pass(guidance, pass))
            passes.each[passes.count++] = pass;
    return passes;
}

// plain + push * (plain - other), summed over the others
static WeightedSumOp pushed_away(const Guider *guider, const Tensor of_pass[PASSES]) {
    WeightedSumOp sum = {.terms = {of_pass[PASS_PLAIN]}, .weights = {1}};
    int count = 1;
    for (Pass other = PASS_NEGATIVE; other < PASSES; other++)
        if (guider->push[other] != 0) {
            sum.weights[0] += guider->push[other];
            sum.weights[count] = -guider->push[other];
            sum.terms[count++] = of_pass[other];
        }
    return sum;
}

static Tensor rows_in(Stream *stream, Tensor x, const TokenRuns *runs) {
    if (runs->count == 1)
        return rows_of(x, runs->each->first, runs->tokens);
    Tensor joined = new_tensor(stream, x.dtype, runs->tokens, x.columns);
    int64_t next = 0;
    for (const Interval *run = runs->each; run < runs->each + runs->count; next += run++->count)
        copy_into(stream, rows_of(joined, next, run->count), rows_of(x, run->first, run->count));
    return joined;
}

// Guidance cannot move a token that an image holds, so such tokens would only dilute the measure.
static Tensor deviation_of(Stream *stream, Tensor x, const TokenRuns *denoised) {
    Tensor values = rows_in(stream, x, denoised), moments = new_tensor(stream, F32, 1, MOMENTS);
    LAUNCH(stream, MOMENTS, moments, {moments, values});
    return columns_of(moments, DEVIATION, 1);
}

// The factor is one number, but the host never learns it: reading it would be a wait in every step.
static void rescale(Stream *stream, Tensor out, Tensor guided, Tensor plain, const TokenRuns *denoised, float share) {
    Tensor factor = deviation_of(stream, plain, denoised);
    combine(stream, factor, COMBINE_DIVIDE, deviation_of(stream, guided, denoised));
    affine(stream, factor, share, 1 - share);
    LAUNCH(stream, COMBINE, combine, {out, guided, repeated(factor, out.rows), COMBINE_MULTIPLY});
}

static void guide_clean_latents(Stream *stream, const Guider *guider, const Tensor of_pass[PASSES],
                                const TokenRuns *denoised, PredictOp predict) {
    Tensor x0 = predict.out;
    for (Pass pass = PASS_PLAIN; pass < PASSES; pass++)
        if (pass == PASS_PLAIN || guider->push[pass] != 0) {
            predict.out = predict.velocity = of_pass[pass];
            LAUNCH(stream, PREDICT, predict, predict);
        }
    WeightedSumOp sum = pushed_away(guider, of_pass);
    bool rescales = guider->rescale != 0 && denoised->tokens * x0.columns > 1; // a deviation needs two values
    sum.out = rescales ? new_tensor(stream, F32, x0.rows, x0.columns) : x0;
    LAUNCH(stream, WEIGHTED_SUM, weighted_sum, sum);
    if (rescales)
        rescale(stream, x0, sum.out, of_pass[PASS_PLAIN], denoised, guider->rescale);
}

void predict_clean(Stream *stream, const Guidance *guidance, Modality modality, const Tensor velocities[PASSES],
                   const TokenRuns *denoised, PredictOp predict) {
    Scope scope = begin_scope(stream);
    WeightedSumOp sum = pushed_away(&guidance->of[modality], velocities);
    bool guided = present(sum.terms[1]);
    predict.velocity = velocities[PASS_PLAIN];
    if (guided && guidance->on_velocity) {
        predict.velocity = sum.out = new_tensor(stream, F32, predict.out.rows, predict.out.columns);
        LAUNCH(stream, WEIGHTED_SUM, weighted_sum, sum);
    }
    if (guided && !guidance->on_velocity)
        guide_clean_latents(stream, &guidance->of[modality], velocities, denoised, predict);
    else
        LAUNCH(stream, PREDICT, predict, predict);
    end_scope(stream, scope);
}
