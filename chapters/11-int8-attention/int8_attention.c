// Chapter 11: the video's attention scores in 8 bits, as in SageAttention. Every key first loses the mean key, which
// changes no softmax and leaves the codes for what tells the keys apart.
#include "chapters/11-int8-attention/quantizing.h"
#include "chapters/chapters.h"

static bool attend_in_int8(Stream *stream, const AttentionOp *op, const VideoAttention *video) {
    const char *why_not = unfit_for_quantizing(stream, op);
    if (why_not)
        return decline_call(stream, INT8_KERNEL, why_not);

    Scope scope = begin_scope(stream);
    QuantizedAttentionOp call = quantized_call(op);
    Tensor mean_key = mean_token(stream, &call, op->k); // [heads, head size]
    call.queries = quantized_tiles(stream, &call, op->q, mean_key, INT8_QUERIES);
    call.keys = quantized_tiles(stream, &call, op->k, mean_key, INT8_KEYS);
    call.v = op->v;
    LAUNCH(stream, INT8_ATTENTION, int8_attention, call);
    end_scope(stream, scope);
    return true;
}

void int8_attention(Recipe *recipe) {
    offer_kernel(&recipe->seams.kernels, attend_in_int8);
}
