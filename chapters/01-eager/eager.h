// Chapter 1: every seam, filled in as one stock pipeline or another has done it. None of them has all these wastes.
#pragma once

#include "pipelines/chapter.h"

// Its parts, a file each. Later chapters keep the ones that they do not replace.
extern const SigmaSeam SIGMAS_READ_BACK;
void denoise_op_by_op(const Sampler *sampler, SigmaSeam sigmas);
extern const PromptMaskSeam PROMPT_MASK_PER_CALL;
extern const GuideSeam DENSE_GUIDE_MASK;
extern const HeadsSeam HEADS_COPIED;
extern const ModulationSeam MODULATION_EXPANDED;
extern const DecoderSeam KERNEL_PER_OP;
void decode_in_tiles(const Decoding *decoding);
FrameSink *gather_on_host(Run *run);
