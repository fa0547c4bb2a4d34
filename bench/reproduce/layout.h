// Headings, paragraphs and tables, for a terminal of a given width or in Markdown.
#pragma once

#include "bench/ladder/tables.h"

typedef struct {
    FILE *file;
    Style style;
    int width; // of a terminal
} Sheet;

enum { MOST_CELLS = 7 };

typedef struct {
    int count;
    const char *titles[MOST_CELLS];
    int widths[MOST_CELLS], growth[MOST_CELLS]; // at 80 columns, and the percent of any more that each gets
} Columns;

void put_heading(Sheet sheet, const char *text);
void put_item(Sheet sheet, const char *label, const char *text); // one of a list
void put_paragraph(Sheet sheet, const char *text);

void put_titles(Sheet sheet, const Columns *columns);
void put_row(Sheet sheet, const Columns *columns, const char *const *cells);
void put_group(Sheet sheet, const Columns *columns, const char *title, const char *page); // names the rows below
