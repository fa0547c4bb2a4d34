// Tables and paragraphs, for a terminal or in Markdown.
#pragma once

#include "bench/shared/figures.h"
#include "runtime/text.h"

typedef enum { PLAIN_TEXT, MARKDOWN } Style;

typedef struct {
    FILE *file;
    Style style;
    Error *error; // for a table that has no memory
    int width;    // of a terminal to wrap lines for, or 0
} Writer;

// ---- Text. In Markdown, what could be read as markup is escaped

void write_text(Writer writer, const char *text);
void write_paragraph(Writer writer, const char *text);
void write_item(Writer writer, const char *label, const char *text); // one of a list
void write_heading(Writer writer, const char *text);

void write_shell_word(FILE *file, const char *word); // quoted if need be, so that a shell reads it back as one word

// In bytes: up to and with the last space within `width` characters, or else those characters.
int line_length(const char *text, int width);

// ---- Tables
//
//     Table table = {writer, .columns = "lr"};
//     add_cells(&table, "Op\tCalls\n%s\t%d\n", name, calls);
//     write_table(&table);

typedef struct {
    Writer writer;
    const char *columns; // a letter each, of which the last repeats: l for left, r for right, w for left and wrapped
    char *cells;
    int64_t length, capacity;
} Table;

#define AS_MARKUP "\x01" // begins a cell that is Markdown already

// A tab ends a cell, and a newline a row. The first row has the titles. On a terminal, a row of one cell spans the
// table.
void add_cells(Table *table, const char *format, ...) PRINTF_LIKE(2);

// Frees the cells too. A column with nothing under its title is left out.
void write_table(Table *table);

// ---- Where it goes

// The library prints nothing, so a command's text goes to memory. False if the error is set. End it even then.
bool begin_text(MemoryFile *text, Error *error);
void check_text(MemoryFile *text, Error *error); // that it is whole, before the command's files replace the old ones
char *end_text(MemoryFile *text, Error *error);  // for free(), or NULL if the error is set
