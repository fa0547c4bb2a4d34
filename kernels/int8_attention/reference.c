// INT8 attention, one query at a time. The definition is in a header, because the first CUDA rung runs it too.
#include "kernels/shared/reference.h"

#include "kernels/int8_attention/definition.h"

void reference_int8_attention(const QuantizedAttentionOp *op) {
    for (int64_t head = 0; head < op->heads.count; head++)
        for (int64_t query = 0; query < op->query_count; query++)
            int8_attention_of(op, head, query);
}
