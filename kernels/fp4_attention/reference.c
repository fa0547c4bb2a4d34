// FP4 attention, one query at a time. The definition is in a header, because the first CUDA rung runs it too.
#include "kernels/shared/reference.h"

#include "kernels/fp4_attention/definition.h"

void reference_fp4_attention(const QuantizedAttentionOp *op) {
    for (int64_t head = 0; head < op->heads.count; head++)
        for (int64_t query = 0; query < op->query_count; query++)
            fp4_attention_of(op, head, query);
}
