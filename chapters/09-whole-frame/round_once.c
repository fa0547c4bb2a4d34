// Chapter 5's fused kernels, without the roundings that they kept only to give chapter 1's bytes.
#include "chapters/09-whole-frame/flow.h"
#include "pipelines/chapter.h"

void normalise_into(Stream *stream, Tensor out, Sum sum, PixelNorm norm) {
    AddNormOp op = {out,          sum.x,       {sum.pending[0], sum.pending[1]},
                    norm.weight,  norm.factor, norm.shift,
                    norm.epsilon, norm.silu,   .rounds_once = true};
    LAUNCH(stream, ADD_NORM, add_norm, op);
}

static Tensor add_and_normalise(Stream *stream, Sum *sum, PixelNorm norm) {
    Tensor out = new_like(stream, sum->x);
    normalise_into(stream, out, *sum, norm);
    discard(stream, sum->pending[0]);
    discard(stream, sum->pending[1]);
    *sum = (Sum){.x = sum->x};
    return out;
}

void norm_rotate_into(Stream *stream, Tensor out, Tensor x, HeadRotation by) {
    LAUNCH(stream, NORM_ROPE, norm_rope,
           {out, x, by.weight, by.table, by.pairs, by.origin, NORM_EPSILON, by.gain, .rounds_once = true});
}

static Tensor norm_rotate(Stream *stream, Tensor x, HeadRotation by) {
    Tensor out =
        new_volume(stream, x.dtype, grid_of(x.grid.frames, x.grid.height, x.grid.width + 2 * by.margin), x.columns);
    norm_rotate_into(stream, out, x, by);
    return out;
}

static Tensor gated_linear(Stream *stream, Tensor x, Linear gate, Linear up) {
    Tensor out = new_volume(stream, x.dtype, x.grid, up.weight.rows);
    Scope scope = begin_scope(stream);
    LAUNCH(stream, GATED_LINEAR, gated_linear, {out, x, weight_of(stream, gate), weight_of(stream, up)});
    end_scope(stream, scope);
    return out;
}

DecoderSeam rounding_once(void) {
    Recipe fused = {0};
    find_chapter("fused-decode", &(Error){0})->apply(&fused);
    DecoderSeam seam = fused.seams.decoder;
    seam.normalise = add_and_normalise;
    seam.norm_rotate = norm_rotate;
    seam.gated_linear = gated_linear;
    seam.keeps_f32 = true;
    return seam;
}
