// Cutting a clip into boxes of pixels, for the kernels whose neighbouring outputs read the same inputs.
#pragma once

#include "kernels/shared/elements.h"

typedef struct {
    Grid first, size;
} Box;

static inline Grid boxes_in(Grid grid, Grid size) {
    return (Grid){
        {divide_up(grid.frames, size.frames), divide_up(grid.height, size.height), divide_up(grid.width, size.width)}};
}

// The `index`th box of that size, cut to the grid.
static inline Box box_at(Grid grid, Grid size, int64_t index) {
    Box box = {.first = pixel_at(boxes_in(grid, size), index)};
    for (int axis = 0; axis < AXES; axis++) {
        box.first.axis[axis] *= size.axis[axis];
        box.size.axis[axis] = smaller(size.axis[axis], grid.axis[axis] - box.first.axis[axis]);
    }
    return box;
}

// The length of the fewest equal parts of at most `most` that cover `length`.
static inline int64_t even_part(int64_t length, int64_t most) {
    return divide_up(length, divide_up(length, most));
}

// Visits a grid's pixels in order, without pixel_at's divisions.
#define FOR_EACH_PIXEL(pixel, grid)                                                                                    \
    for (Grid pixel = {{0, 0, 0}}; (pixel).frames < (grid).frames; (pixel) = next_pixel(grid, pixel))

static inline Grid next_pixel(Grid grid, Grid pixel) {
    if (pixel.width + 1 < grid.width)
        return (Grid){{pixel.frames, pixel.height, pixel.width + 1}};
    return pixel.height + 1 < grid.height ? (Grid){{pixel.frames, pixel.height + 1, 0}}
                                          : (Grid){{pixel.frames + 1, 0, 0}};
}
