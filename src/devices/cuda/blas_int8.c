// The 8-bit product through cuBLASLt. Integer sums are exact, so it does not matter which algorithm it picks.
#include "devices/cuda/blas.h"

// As for bf16, the weight comes first and is transposed. That is the only form that its 8-bit kernels take.
void cublas_int8_product(Gpu *gpu, Tensor sums, Tensor x, Tensor weight) {
    Cublas *cublas = gpu->cublas;
    Error *error = gpu->error;
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t a, b, d;
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    const int32_t transposed = CUBLAS_OP_T, one = 1, zero = 0;
    if (failed(error) || !CALL(MatmulDescInit_internal, &product, sizeof product, CUBLAS_COMPUTE_32I, CUDA_R_32I) ||
        !CALL(MatmulDescSetAttribute, &product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed) ||
        !describe(cublas, &a, weight, error) || !describe(cublas, &b, x, error) || !describe(cublas, &d, sums, error) ||
        !CALL(MatmulAlgoGetHeuristic, cublas->handle, &product, &a, &b, &d, &d, &cublas->preference, 1, &best, &found))
        return;
    if (found == 0)
        fail(error, "cuBLAS has no 8-bit kernel for %lld x %lld times %lld outputs", (long long)x.rows,
             (long long)x.columns, (long long)sums.columns);
    else if (!gpu->rehearsing)
        CALL(Matmul, cublas->handle, &product, &one, weight.data, &a, x.data, &b, &zero, sums.data, &d, sums.data, &d,
             &best.algo, cublas->workspace, WORKSPACE_BYTES, gpu->stream);
}
