// The cuda device in a build without CUDA. kernels/cuda.mk gives the reason.
#include "devices/cuda/cuda.h"

#ifdef WHY_NO_CUDA
Device *cuda_open(Error *error) {
    fail(error, "this build has no CUDA, because " WHY_NO_CUDA);
    return NULL;
}
#endif
