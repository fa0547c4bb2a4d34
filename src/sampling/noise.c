#include "sampling/noise.h"

#include <stdio.h>

#include "model/video_vae.h"
#include "runtime/numbers.h"

// The file's next draw, as one row.
static Tensor next_from_file(Stream *stream, Noise *noise, Shape shape) {
    char name[32];
    snprintf(name, sizeof name, "noise.%03d", noise->draws++);
    const StoredTensor *stored = safetensors_find(&noise->file->file, name);
    if (!stored || !same_shape(stored->shape, shape))
        refuse(stream->error, "--noise %s: this job needs %s to be %s, but it is %s. Use the draws of the same job",
               noise->file->path, name, shape_text(shape).text, stored ? shape_text(stored->shape).text : "missing");
    return load_weight(weights_of(stream, noise->file, ""), name, shape);
}

static Tensor generated(Stream *stream, const Noise *noise, int purpose, Grid origin, Tensor out) {
    LAUNCH(stream, NOISE, noise, {out, scramble(scramble(noise->seed) + (uint64_t)purpose), origin});
    return out;
}

void draw_token_noise(Stream *stream, Noise *noise, int stage, int step, Modality modality, Tensor out) {
    Scope scope = begin_scope(stream);
    if (noise->file)
        copy_into(stream, out, reshaped(next_from_file(stream, noise, SHAPE(1, out.rows, out.columns)), out.columns));
    else
        generated(stream, noise, stage << 20 | (step + 1) << 1 | (int)modality, grid_of(0, 0, 0), out);
    end_scope(stream, scope);
}

Tensor pixel_noise(Stream *stream, Noise *noise, Grid origin, Grid size) {
    Tensor out = new_volume(stream, stream->precision, size, COLOURS);
    if (!noise->file)
        return generated(stream, noise, 0, origin, out);
    Scope scope = begin_scope(stream);
    Tensor planes = next_from_file(stream, noise, SHAPE(1, COLOURS, size.frames, size.height, size.width));
    COPY(stream, out, planes, {out.rows, COLOURS, 1}, {COLOURS, 1, out.rows});
    return end_scope_keeping(stream, scope, out);
}
