// Chapter 12: both of attention's products in 4 bits, as in SageAttention 3. So few bits cannot also carry what the
// tokens have in common, so the queries and the values lose their means too.
#include "chapters/11-int8-attention/quantizing.h"
#include "chapters/chapters.h"

static bool attend_in_fp4(Stream *stream, const AttentionOp *op, const VideoAttention *video) {
    Narrowest narrowest = stream->device->narrowest;
    if (narrowest != NOT_A_GPU && narrowest != DOWN_TO_FP4)
        return decline_call(stream, FP4_KERNEL, "it needs an sm_120 or sm_121 GPU, and a build for that card");
    const char *why_not = unfit_for_quantizing(stream, op);
    if (why_not)
        return decline_call(stream, FP4_KERNEL, why_not);

    Scope scope = begin_scope(stream);
    QuantizedAttentionOp call = quantized_call(op);
    Tensor mean_key = mean_token(stream, &call, op->k), mean_value = mean_token(stream, &call, op->v);
    call.queries = quantized_tiles(stream, &call, op->q, mean_key, FP4_QUERIES);
    call.keys = quantized_tiles(stream, &call, op->k, mean_key, FP4_KEYS);
    call.values = quantized_tiles(stream, &call, op->v, mean_value, FP4_VALUES);
    call.v = mean_value;
    LAUNCH(stream, FP4_ATTENTION, fp4_attention, call);
    end_scope(stream, scope);
    return true;
}

void fp4_attention(Recipe *recipe) {
    offer_kernel(&recipe->seams.kernels, attend_in_fp4);
}
