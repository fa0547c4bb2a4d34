// A ladder's report as tables, for a terminal or in Markdown.
#pragma once

#include <stdio.h>

#include "bench/ladder/figures.h"

typedef enum { PLAIN_TEXT, MARKDOWN } Style;

// A row for each chapter: its gate, its total time and what changed beyond noise.
void print_overview(FILE *file, Style style, Results results);

// A row for each chapter that changes the look, and for the one before them: how far each moved the clip.
void print_looks(FILE *file, Style style, Results results);

// What those figures mean, and how a chapter that promised to come closer to the reference did.
void print_look_notes(FILE *file, Results results);

// A row for each measure and a column for each chapter. With two chapters, a last column says what changed.
void print_measures(FILE *file, Style style, Results results, const Measures *measures);

// All of a report, with where it came from.
void print_page(FILE *file, Style style, Results results);

// In Markdown, what could be read as markup is escaped.
void print_text(FILE *file, Style style, const char *text);
