// What the files that call cuBLASLt share: the loaded library, and how to call it.
#pragma once

#include "devices/cuda/rungs.h"

#ifdef WITH_TOOLKIT
#include <cublasLt.h>
#else
#include "devices/emu/cublas.h"
#endif

enum { WORKSPACE_BYTES = 32 << 20 }; // what NVIDIA advises for an H100

// The _internal functions are what cublasLt.h's inline cublasLt...Init call. They set up a descriptor on the stack.
#define FUNCTIONS(X)                                                                                                   \
    X(Create)                                                                                                          \
    X(Destroy)                                                                                                         \
    X(GetStatusString)                                                                                                 \
    X(MatrixLayoutInit_internal)                                                                                       \
    X(MatmulDescInit_internal)                                                                                         \
    X(MatmulDescSetAttribute)                                                                                          \
    X(MatmulPreferenceInit_internal)                                                                                   \
    X(MatmulPreferenceSetAttribute)                                                                                    \
    X(MatmulAlgoGetHeuristic)                                                                                          \
    X(MatmulAlgoCheck)                                                                                                 \
    X(Matmul)

typedef struct Cublas {
#define MEMBER(name) __typeof__(cublasLt##name) *(name);
    FUNCTIONS(MEMBER)
    cublasLtHandle_t handle;
    void *workspace;
    cublasLtMatmulPreferenceOpaque_t preference;
} Cublas;

// Calls cublasLt`name`, in a function with `cublas` and `error`. False, with the error set, unless it succeeded.
#define CALL(name, ...) succeeded(cublas, error, #name, cublas->name(__VA_ARGS__))

static inline bool succeeded(const Cublas *cublas, Error *error, const char *name, cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS ||
           fail(error, "CUDA failed at cublasLt%s: %s", name, cublas->GetStatusString(status));
}

// cuBLAS stores a matrix by columns, so it sees each of ours transposed.
static inline bool describe(const Cublas *cublas, cublasLtMatrixLayout_t layout, Tensor tensor, Error *error) {
    cudaDataType type = tensor.dtype == BF16  ? CUDA_R_16BF
                        : tensor.dtype == I8  ? CUDA_R_8I
                        : tensor.dtype == I32 ? CUDA_R_32I
                                              : CUDA_R_32F;
    return CALL(MatrixLayoutInit_internal, layout, sizeof *layout, type, (uint64_t)tensor.columns,
                (uint64_t)tensor.rows, tensor.stride);
}
