// The jobs at their full size on the dry device: what they count, and the least time that they could take.
#pragma once

#include "bench/reproduce/jobs.h"
#include "bench/reproduce/times.h"

typedef struct {
    Ltx2Counters totals;
    Counters stages[STAGES];
    Times floor; // on the write-up's hardware

    // What the counters do not have, and is read off the ops.
    int64_t loop_uploads[2];      // in each stage's denoising loop
    int64_t guide_keys, all_keys; // of the attention that weights a guide
    int64_t frame_tokens[2];      // in one latent frame of each stage
    AttentionOp largest_attention;
    Tensor largest_pixels;      // the queries of the decoder's attention, which are as large as its residual stream
    SparseAttentionOp sparsest; // the last, which is of stage 2
} Tally;

// A tiling of the decoder, against decoding in one piece.
typedef struct {
    double work;
    bool diffusion_refuses; // so it is of the convolutional decoder
} TileCost;

typedef struct {
    Phrase jobs[WRITE_UPS];
    Tally of[VERSIONS];
    Tally two_blocks; // A_MASK, with a model of that depth
    Tally untiled;    // B_STOCK, decoded in one piece
    Tally to_nvenc;   // B_REBUILT, with that encoder
    TileCost template_tiles, wide_overlaps;
} Counts;

void count_jobs(Counts *counts, const Jobs *jobs, Error *error);
