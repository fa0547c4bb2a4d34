// The host twins of kernels/hopper/ptx.cuh, which says what each does. A product is computed only when it is waited
// for, from whatever its registers and tiles hold by then.
#pragma once

static inline void emu_require_hopper(void) {
    if (emu_capability() != HOPPER_CAPABILITY)
        emu_trap("it needs sm_90a, and this is sm_%d", emu_capability());
}

#define shared_address emu_shared_address
#define mbarrier_wait emu_mbarrier_wait
#define mbarrier_arrive_expect_tx emu_mbarrier_arrive

static inline void mbarrier_init(Mbarrier *mbarrier, int arrivals) {
    emu_require_hopper();
    emu_mbarrier_init(mbarrier, arrivals);
}

static inline void mbarrier_arrive(Mbarrier *mbarrier) {
    emu_mbarrier_arrive(mbarrier, 0);
}

static inline void fence_proxy_async(void) {
}

static inline void tma_load(void *tile, const CUtensorMap *map, int4 corner, Mbarrier *mbarrier) {
    const int place[] = {corner.x, corner.y, corner.z, corner.w};
    emu_tma_load(tile, map, place, mbarrier);
}

// ---- Products

// One lane's operands. `a` is NULL if the left one is in shared memory.
typedef struct {
    void *sums, *more;
    int blocks;
    const uint32_t *a;
    uint64_t left, tile;
    bool by_columns, adds;
} EmuProduct;

// Eight neighbours in a row of the tile that a descriptor describes.
static inline const uint16_t *emu_chunk_of(uint64_t descriptor, int row, int column) {
    return (const uint16_t *)emu_shared_chunk(address_in_tile(descriptor, row, column));
}

// A warp's strip, as a row of mma() or mma_int8() instructions.
template <class Operands, EmuInstruction *multiply> static void emu_multiply_strip(void *const lanes[EMU_LANES]) {
    const EmuProduct *first = (const EmuProduct *)lanes[0];
    Operands operands[EMU_LANES];
    void *pointers[EMU_LANES];
    for (int lane = 0; lane < EMU_LANES; lane++) {
        const EmuProduct *own = (const EmuProduct *)lanes[lane];
        int row = threadIdx.x % WARP_GROUP / WARP * 16 + lane / 4;
        for (int i = 0; i < 4; i++)
            operands[lane].a[i] =
                own->a ? own->a[i] : ((const uint32_t *)emu_chunk_of(own->left, row + i % 2 * 8, i / 2 * 8))[lane % 4];
        pointers[lane] = &operands[lane];
    }
    for (int block = 0; block < first->blocks + (first->more != NULL); block++) {
        const uint16_t *chunks[16];
        for (int i = 0; i < 16; i++)
            chunks[i] = first->by_columns ? emu_chunk_of(first->tile, i, block * 8)
                                          : emu_chunk_of(first->tile, block * 8 + i / 2, i % 2 * 8);
        auto right = [&](int k, int n) -> uint32_t {
            return first->by_columns ? chunks[k][n] : chunks[n * 2 + k / 8][k % 8];
        };
        auto sums_of = [&](int lane) {
            const EmuProduct *own = (const EmuProduct *)lanes[lane];
            return block < own->blocks ? (char *)own->sums + block * sizeof operands->sums : own->more;
        };
        for (int lane = 0; lane < EMU_LANES; lane++) {
            for (int half = 0, k = lane % 4 * 2; half < 2; half++, k += 8)
                operands[lane].b[half] = right(k, lane / 4) | right(k + 1, lane / 4) << 16;
            memset(operands[lane].sums, 0, sizeof operands->sums);
            if (first->adds)
                memcpy(operands[lane].sums, sums_of(lane), sizeof operands->sums);
        }
        multiply(pointers);
        for (int lane = 0; lane < EMU_LANES; lane++)
            memcpy(sums_of(lane), operands[lane].sums, sizeof operands[lane].sums);
    }
}

template <class Operands = EmuMma, EmuInstruction *multiply = emu_mma>
static inline void emu_start_product(EmuProduct product) {
    enum { MOST_PENDING = 32 };
    static EmuProduct pending[EMU_MAX_THREADS][MOST_PENDING];
    static unsigned started[EMU_MAX_THREADS];
    emu_require_hopper();
    EmuProduct *kept = &(pending[threadIdx.x][started[threadIdx.x]++ % MOST_PENDING] = product);
    emu_defer(
        {[](void *operands, const void *, int) { emu_collective(emu_multiply_strip<Operands, multiply>, operands); },
         kept});
}

static inline void wgmma_fence(void) {
}

#define wgmma_commit emu_commit_deferred

template <int PENDING> static inline void wgmma_wait(void) {
    emu_finish_deferred(PENDING);
}

template <class Sums> static inline void pin(Sums &sums) {
}

template <bool ADDS> static inline void wgmma_by_rows(float (&sums)[8][4], const uint32_t a[4], uint64_t tile) {
    emu_start_product({sums, NULL, 8, a, 0, tile, false, ADDS});
}

template <bool ADDS> static inline void wgmma_by_rows(int32_t (&sums)[8][4], const uint32_t a[4], uint64_t tile) {
    emu_start_product<EmuMmaInt8, emu_mma_int8>({sums, NULL, 8, a, 0, tile, false, ADDS});
}

static inline void wgmma_by_rows(float (&sums)[16][4], uint64_t left, uint64_t tile) {
    emu_start_product({sums, NULL, 16, NULL, left, tile, false, true});
}

template <int BLOCKS>
static inline void wgmma_by_columns(float (&sums)[BLOCKS][4], float (&more)[4], const uint32_t a[4], uint64_t tile) {
    emu_start_product({sums, more, BLOCKS, a, 0, tile, true, true});
}
