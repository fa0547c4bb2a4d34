// A clip at a glance: up to twelve of its frames, evenly spaced from the first to the last, small and in a grid.
#pragma once

#include "media/clip.h"
#include "media/image.h"
#include "runtime/tensor.h"

enum { CONTACT_SHEET_CELLS = 12 };

typedef struct {
    Image image;    // the whole sheet; the caller frees its pixels
    Grid clip;      // the frames as they arrive
    Grid cells;     // the chosen frames as they are drawn
    int64_t across; // cells in a row
} ContactSheet;

ContactSheet contact_sheet_new(const ClipFormat *format, Error *error);

// The cell that shows a frame of a clip, or -1 if none does.
int64_t contact_sheet_cell(int64_t frames, int64_t index);

// Draws the frame if it has a cell, and otherwise does not read it.
void contact_sheet_add(const ContactSheet *sheet, int64_t index, const float *rgb);
