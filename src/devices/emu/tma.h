// The driver's tensor maps, under their own names, and what Hopper's TMA and mbarriers do with them.
#pragma once

#include <stdint.h>

typedef enum { CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE } CUresult;
enum {
    CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 = 9,
    CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
    CU_TENSOR_MAP_SWIZZLE_128B = 3,
    CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0,
    EMU_TENSOR_MAP_AXES = 4
};

typedef struct {
    const char *data;
    uint64_t lengths[EMU_TENSOR_MAP_AXES], step_bytes[EMU_TENSOR_MAP_AXES];
    uint32_t box[EMU_TENSOR_MAP_AXES];
} CUtensorMap;

CUresult cuTensorMapEncodeTiled(CUtensorMap *map, int type, uint32_t rank, void *data, const uint64_t *lengths,
                                const uint64_t *step_bytes, const uint32_t *box, const uint32_t *every, int interleave,
                                int swizzle, int promotion, int fill);

// ---- In a kernel

uint32_t emu_shared_address(const void *pointer);
void *emu_shared_chunk(uint32_t address);

void emu_mbarrier_init(uint64_t *mbarrier, int arrivals);
void emu_mbarrier_arrive(uint64_t *mbarrier, int bytes);
void emu_mbarrier_wait(uint64_t *mbarrier, unsigned number);
void emu_tma_load(void *tile, const CUtensorMap *map, const int corner[EMU_TENSOR_MAP_AXES], uint64_t *mbarrier);
