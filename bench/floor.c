#include "bench/floor.h"

#include <math.h>

#include "pipelines/stages.h"

const Card H100 = {"H100 SXM", "sm_90", 66.9e12, 989.4e12, 1978.9e12, 0, 3.35e12};
const Card H200 = {"H200 SXM", "sm_90", 66.9e12, 989.4e12, 1978.9e12, 0, 4.8e12};
const Card RTX_PRO_6000 = {"RTX PRO 6000", "sm_120", 126.0e12, 503.8e12, 1007.6e12, 2015.2e12, 1.792e12};

static double seconds_per_flop(const Card *card, const Op *op) {
    switch (op->kind) {
    case OP_INT8_LINEAR: return 1 / card->int8;
    case OP_INT8_ATTENTION: return (1 / card->int8 + 1 / card->bf16) / 2; // the values stay in bf16
    case OP_FP4_ATTENTION: return 1 / card->fp4;
    default: return 1 / (op->tensors[1].dtype == BF16 ? card->bf16 : card->f32);
    }
}

double least_seconds(const Card *card, const Op *op) {
    return fmax((double)op_flops(op) * seconds_per_flop(card, op), (double)op_bytes(op) / card->bytes);
}

void run_dry(Run *run, const Plan *plan, Device *device, Error *error) {
    run_open(run, plan, device, plan->job.num_frames, error);
    run_phase(run, encode_prompt, INT64_MAX / 2);
    run_phase(run, make_clip, INT64_MAX / 2);
}
