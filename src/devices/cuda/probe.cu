// A kernel that does nothing, to learn which of this build's architectures the driver picks for the card.
#include "kernels/shared/ptx.cuh"

static __global__ void probe(void) {
}

int compiled_capability(Error *error) {
    cudaFuncAttributes attributes;
    cudaError_t result = cudaFuncGetAttributes(&attributes, (const void *)probe);
    if (result == cudaSuccess)
        return attributes.ptxVersion;
    fail(error, "this build has no kernels that the GPU can run (%s). Run make CUDA_ARCHS=native on this machine",
         cudaGetErrorString(result));
    return 0;
}

// The driver does not tell code for 120f or 120a from code for plain sm_120, so this kernel's limit on threads does.
#ifdef COMPILING_WITH_FP4
#define PROBE_THREADS (2 * WARP)
#else
#define PROBE_THREADS WARP
#endif

#ifdef __CUDACC__
static __global__ void __launch_bounds__(PROBE_THREADS) probe_features(void) {
}
#endif

bool compiled_with_fp4(void) {
#ifdef __CUDACC__
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, (const void *)probe_features) == cudaSuccess &&
           attributes.maxThreadsPerBlock == 2 * WARP;
#else
    return emu_has_fp4();
#endif
}
