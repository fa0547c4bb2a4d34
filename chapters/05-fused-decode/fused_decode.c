// Chapter 5: each chain of small kernels in the video decoders becomes one. The kernels are in kernels/fused
// and kernels/media.
#include "model/video_vae.h"
#include "pipelines/chapter.h"

// The next norm must read x anyway, so it can add the update on the way.
static void add_later(Stream *stream, Sum *sum, Tensor update) {
    if (present(sum->pending[1]))
        settle(stream, sum);
    sum->pending[present(sum->pending[0])] = update;
}

static Tensor add_and_normalise(Stream *stream, Sum *sum, PixelNorm norm) {
    Tensor out = new_like(stream, sum->x), first = sum->pending[0], second = sum->pending[1];
    LAUNCH(stream, ADD_NORM, add_norm,
           {out, sum->x, {first, second}, norm.weight, norm.factor, norm.shift, norm.epsilon, .silu = norm.silu});
    discard(stream, first);
    discard(stream, second);
    *sum = (Sum){.x = sum->x};
    return out;
}

static Tensor norm_rotate(Stream *stream, Tensor x, HeadRotation by) {
    Tensor out =
        new_volume(stream, x.dtype, grid_of(x.grid.frames, x.grid.height, x.grid.width + 2 * by.margin), x.columns);
    LAUNCH(stream, NORM_ROPE, norm_rope,
           {out, x, by.weight, by.table, by.pairs, by.origin, NORM_EPSILON, .gain = by.gain});
    return out;
}

// Keys need their margins, where they are turned by angles of their own. For values, attention rereads the edge.
static Tensor leave_unpadded(Stream *stream, Tensor values, int64_t margin) {
    return values;
}

static void swiglu(Stream *stream, Tensor gates, Tensor values) {
    LAUNCH(stream, SWIGLU, swiglu, {gates, gates, values});
}

static void blend_patches(Stream *stream, BlendPatchesOp operands) {
    LAUNCH(stream, BLEND_PATCHES, blend_patches, operands);
}

static Tensor take_frame(Stream *stream, Tensor canvas, Grid origin, Grid size) {
    Tensor frame = new_volume(stream, F32, size, canvas.columns);
    LAUNCH(stream, TAKE_FRAME, take_frame, {frame, canvas, origin});
    return frame;
}

static void fused_decode(Recipe *recipe) {
    recipe->seams.decoder = (DecoderSeam){add_later,     add_and_normalise,       norm_rotate, leave_unpadded, swiglu,
                                          blend_patches, .take_frame = take_frame};
}

const Chapter fused_decode_chapter = {5, "fused-decode", .builds_on = "split-attention", SAME_BYTES, fused_decode};
