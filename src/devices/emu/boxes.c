// Hopper's copy engine and its signals. As with cp.async, a copy spoils its tile at once and lands only when a thread
// waits for it.
#include <string.h>

#include "devices/emu/card.h"
#include "kernels/hopper/descriptor.h"

enum { CHUNK_BYTES = 16, MAX_COPIES = 64 };

// The limits are those that cuda.h states for this function.
CUresult cuTensorMapEncodeTiled(CUtensorMap *map, int type, uint32_t rank, void *data, const uint64_t *lengths,
                                const uint64_t *step_bytes, const uint32_t *box, const uint32_t *every, int interleave,
                                int swizzle, int promotion, int fill) {
    bool valid = type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 && rank == EMU_BOX_AXES && !interleave && !fill &&
                 swizzle == CU_TENSOR_MAP_SWIZZLE_128B && box[0] * sizeof(uint16_t) == LINE_BYTES &&
                 (uintptr_t)data % CHUNK_BYTES == 0;
    map->data = data;
    for (int i = 0; valid && i < EMU_BOX_AXES; i++) {
        map->lengths[i] = lengths[i];
        map->step_bytes[i] = i ? step_bytes[i - 1] : sizeof(uint16_t);
        map->box[i] = box[i];
        valid = lengths[i] - 1 <= UINT32_MAX && box[i] - 1 < 256 && every[i] == 1 && map->step_bytes[i] >> 40 == 0 &&
                (i == 0 || map->step_bytes[i] % CHUNK_BYTES == 0);
    }
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static char *address_zero(void) {
    return (char *)emu_shared_memory - (uintptr_t)emu_shared_memory % TILE_ALIGNMENT;
}

uint32_t emu_shared_address(const void *pointer) {
    return (uint32_t)((const char *)pointer - address_zero());
}

void *emu_shared_chunk(uint32_t address) {
    char *chunk = address_zero() + address;
    if (!emu_is_shared(chunk, CHUNK_BYTES))
        emu_trap("a tile is out of bounds of shared memory");
    return chunk;
}

// ---- Copies

typedef struct {
    uint32_t tile;
    const CUtensorMap *map;
    int corner[EMU_BOX_AXES];
    const uint64_t *signal;
} Copy;

static Copy copies[MAX_COPIES];
static int copy_count;

static int lines_of(const CUtensorMap *map) {
    return (int)(map->box[1] * map->box[2] * map->box[3]);
}

void emu_copy_box(void *tile, const CUtensorMap *map, const int corner[EMU_BOX_AXES], uint64_t *signal) {
    size_t bytes = (size_t)lines_of(map) * LINE_BYTES;
    if ((uintptr_t)tile % TILE_ALIGNMENT != 0 || !emu_is_shared(tile, bytes))
        emu_trap("a box's tile is misaligned, or out of bounds of shared memory");
    if (copy_count == MAX_COPIES)
        emu_trap("its block has started %d boxes without waiting for any", MAX_COPIES);
    memset(tile, EMU_POISON, bytes);
    copies[copy_count++] = (Copy){emu_shared_address(tile), map, {corner[0], corner[1], corner[2], corner[3]}, signal};
    emu_wake_sleepers();
}

static void land_line(const Copy *copy, int line) {
    const CUtensorMap *map = copy->map;
    const char *from = map->data;
    bool inside = true;
    for (int axis = 1, rest = line; axis < EMU_BOX_AXES; rest /= (int)map->box[axis++]) {
        int64_t at = copy->corner[axis] + rest % (int)map->box[axis];
        inside &= (uint64_t)at < map->lengths[axis];
        from += inside ? at * (int64_t)map->step_bytes[axis] : 0;
    }
    uint16_t values[LINE];
    for (int64_t i = 0, at = copy->corner[0]; i < map->box[0]; i++, at++)
        values[i] = inside && (uint64_t)at < map->lengths[0] ? ((const uint16_t *)from)[at] : 0;
    for (int done = 0; done < LINE_BYTES; done += CHUNK_BYTES)
        memcpy(emu_shared_chunk(swizzled_address(copy->tile + line * LINE_BYTES + done)), (char *)values + done,
               CHUNK_BYTES);
}

// Lands the copies that report to a signal, and returns their bytes.
static int land_copies(const uint64_t *signal) {
    int bytes = 0;
    for (int i = copy_count - 1; i >= 0; i--)
        if (copies[i].signal == signal) {
            for (int line = 0; line < lines_of(copies[i].map); line++, bytes += LINE_BYTES)
                land_line(&copies[i], line);
            copies[i] = copies[--copy_count];
        }
    return bytes;
}

int emu_abandon_boxes(void) {
    int count = copy_count;
    copy_count = 0;
    return count;
}

// ---- Signals

typedef struct __attribute__((may_alias)) {
    int32_t bytes_to_come;
    uint16_t arrivals : 15, parity : 1;
    int16_t arrivals_to_come;
} Signal;

static Signal *checked(uint64_t *signal) {
    if (!emu_is_shared(signal, sizeof *signal) || *signal == UINT64_MAX)
        emu_trap("a signal is not in shared memory, or has not been set up");
    return (Signal *)signal;
}

static void end_phase_if_done(Signal *signal) {
    if (signal->arrivals_to_come == 0 && signal->bytes_to_come == 0) {
        signal->parity ^= 1;
        signal->arrivals_to_come = (int16_t)signal->arrivals;
        emu_wake_sleepers();
    }
}

void emu_set_up_signal(uint64_t *signal, int arrivals) {
    *(Signal *)signal = (Signal){.arrivals = arrivals, .arrivals_to_come = (int16_t)arrivals};
}

void emu_arrive(uint64_t *signal, int bytes) {
    Signal *state = checked(signal);
    if (state->arrivals_to_come-- == 0)
        emu_trap("it arrives at a signal whose phase has had all its arrivals");
    state->bytes_to_come += bytes;
    end_phase_if_done(state);
}

void emu_wait_for_phase(uint64_t *signal, unsigned number) {
    for (Signal *state = checked(signal); state->parity == (number & 1);) {
        state->bytes_to_come -= land_copies(signal);
        end_phase_if_done(state);
        if (state->parity == (number & 1))
            emu_sleep();
    }
}
