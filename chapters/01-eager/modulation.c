// Modulation as ComfyUI does it. A clip has only a few distinct timesteps, and the values are computed once for each.
// But then they are copied out to every token, so that plain element-by-element kernels can use them.
#include "chapters/01-eager/eager.h"

static PerToken expand(Stream *stream, PerToken by_timestep) {
    if (!present(by_timestep.index))
        return by_timestep;
    count_up(stream->counters, "modulation_copies_in_blocks", stream->place.at[AT_LAYER].number != UNNUMBERED);
    return (PerToken){.rows = gather(stream, by_timestep.rows, by_timestep.index)}; // [tokens, width]
}

static Tensor modulate(Stream *stream, NormOp norm, PerToken scale, PerToken shift) {
    norm.scale = scale.rows;
    norm.shift = shift.rows;
    return normalise(stream, norm);
}

static void add_gated(Stream *stream, Tensor x, Tensor update, PerToken gate) {
    LAUNCH(stream, MULTIPLY_ADD, multiply_add, {x, update, repeated(gate.rows, x.rows), .addend = x});
}

const ModulationSeam MODULATION_EXPANDED = {expand, modulate, add_gated};
