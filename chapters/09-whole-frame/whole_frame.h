// What chapter 9's files share.
#pragma once

#include "chapters/09-whole-frame/flow.h"
#include "pipelines/chapter.h"

// ---- Kernels that round once (round_once.c)

DecoderSeam rounding_once(void);

// Two of that seam's functions, for a result that goes straight into a ring. Neither frees anything.
void normalise_into(Stream *stream, Tensor out, Sum sum, PixelNorm norm);
void norm_rotate_into(Stream *stream, Tensor out, Tensor x, HeadRotation by);

// ---- The two decoders, a chunk at a time (conv_flow.c, diffusion_flow.c)

void flow_through_conv_decoder(const Decoding *decoding);
void flow_through_diffusion_decoder(const Decoding *decoding);

// Gives each frame of patches to the sink, without the `margin` of pixels that precedes the clip's.
void deliver_patches(const Decoding *decoding, Tensor patches, Grid margin);
