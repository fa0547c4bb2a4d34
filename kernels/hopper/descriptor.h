// How a product on Hopper is told of a tile in shared memory. This needs nothing else, so that tools/cute_check.cpp can
// hold it against NVIDIA's own description.
#pragma once

#include <stdint.h>

// The TMA and the tensor cores want a tile's rows to be 128 bytes, in which chunk c of row r is stored as chunk
// c ^ (r % 8). That is a SwizzledTile<LINE> that starts on a multiple of 1024 bytes.
enum { LINE = 64, LINE_BYTES = 128, TILE_ALIGNMENT = 1024 };

static inline uint32_t swizzled_address(uint32_t plain) {
    return plain ^ plain / LINE_BYTES % 8 * 16;
}

// Its address, the steps to the next LINE columns and to the next eight rows, all in chunks, and this swizzle's code.
static inline uint64_t descriptor_of(uint32_t address, uint32_t bytes_to_next_columns) {
    return (uint64_t)(1 << 30 | TILE_ALIGNMENT / 16) << 32 | (bytes_to_next_columns / 16 << 16 | address / 16);
}

static inline uint64_t moved_by(uint64_t descriptor, int elements) {
    return descriptor + elements * sizeof(uint16_t) / 16;
}

// Where the tensor cores then look for an element.
static inline uint32_t address_in_tile(uint64_t descriptor, uint32_t row, uint32_t column) {
    uint32_t start = descriptor & 0x3fff, next_columns = descriptor >> 16 & 0x3fff,
             next_rows = descriptor >> 32 & 0x3fff;
    return swizzled_address(16 * (start + column / LINE * next_columns + row / 8 * next_rows) + row % 8 * LINE_BYTES +
                            column % LINE * 2);
}
