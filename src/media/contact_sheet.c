// Lays out a contact sheet and shrinks frames into it by averaging over area, so that fine detail does not alias.
#include "media/writers.h"

#include "runtime/numbers.h"

enum { MAX_CELL_SIDE = 480, GAP = 4 };

static int64_t cell_start(int64_t cell, int64_t side) {
    return GAP + cell * (side + GAP);
}

ContactSheet contact_sheet_new(const ClipFormat *format, Error *error) {
    ContactSheet sheet = {.clip = grid_of(format->frames, format->height, format->width)};
    int64_t longest = larger(format->height, format->width), shrunk = smaller(longest, MAX_CELL_SIDE);
    sheet.cells = grid_of(smaller(format->frames, CONTACT_SHEET_CELLS), divide_up(format->height * shrunk, longest),
                          divide_up(format->width * shrunk, longest));
    sheet.across = (int64_t)ceil(sqrt((double)sheet.cells.frames));
    sheet.image.height = cell_start(divide_up(sheet.cells.frames, sheet.across), sheet.cells.height);
    sheet.image.width = cell_start(sheet.across, sheet.cells.width);
    sheet.image.rgb = allocate(error, sheet.image.height * sheet.image.width * 3);
    return sheet;
}

// The stretch of a frame's axis that one pixel of a cell covers.
typedef struct {
    double start, end;
} Span;

static Span span_of(const ContactSheet *sheet, int axis, int64_t pixel) {
    int64_t frame_side = sheet->clip.axis[axis];
    double cell_side = (double)sheet->cells.axis[axis];
    return (Span){(double)(pixel * frame_side) / cell_side, (double)((pixel + 1) * frame_side) / cell_side};
}

static double share_of(Span span, int64_t pixel) {
    return (fmin(span.end, (double)pixel + 1) - fmax(span.start, (double)pixel)) / (span.end - span.start);
}

static void average(const float *rgb, int64_t width, Span rows, Span columns, uint8_t *pixel) {
    double sum[3] = {0};
    for (int64_t y = (int64_t)rows.start; (double)y < rows.end; y++)
        for (int64_t x = (int64_t)columns.start; (double)x < columns.end; x++) {
            double share = share_of(rows, y) * share_of(columns, x);
            for (int channel = 0; channel < 3; channel++)
                sum[channel] += share * rgb[(y * width + x) * 3 + channel];
        }
    for (int channel = 0; channel < 3; channel++)
        pixel[channel] = colour_code((float)sum[channel]);
}

static void draw(const ContactSheet *sheet, int64_t cell, const float *rgb) {
    int64_t top = cell_start(cell / sheet->across, sheet->cells.height);
    int64_t left = cell_start(cell % sheet->across, sheet->cells.width);
    for (int64_t y = 0; y < sheet->cells.height; y++)
        for (int64_t x = 0; x < sheet->cells.width; x++)
            average(rgb, sheet->clip.width, span_of(sheet, HEIGHT, y), span_of(sheet, WIDTH, x),
                    sheet->image.rgb + ((top + y) * sheet->image.width + left + x) * 3);
}

int64_t contact_sheet_cell(int64_t frames, int64_t index) {
    int64_t cells = smaller(frames, CONTACT_SHEET_CELLS), intervals = larger(cells - 1, 1);
    for (int64_t cell = 0; cell < cells; cell++)
        if (index == (cell * (frames - 1) + intervals / 2) / intervals)
            return cell;
    return -1;
}

void contact_sheet_add(const ContactSheet *sheet, int64_t index, const float *rgb) {
    int64_t cell = contact_sheet_cell(sheet->clip.frames, index);
    if (cell >= 0)
        draw(sheet, cell, rgb);
}
