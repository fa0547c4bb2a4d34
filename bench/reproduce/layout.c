#include "bench/reproduce/layout.h"

#include <string.h>

enum { GAP = 2, LABEL_WIDTH = 10 };

// ---- For a terminal

// As many words as fit. One that is longer than the line is cut, but not inside a character.
static int first_line_of(const char *text, int width) {
    int length = (int)strlen(text), end = width;
    if (length <= width)
        return length;
    while (end > 0 && text[end] != ' ')
        end--;
    if (end == 0)
        for (end = width; end > 1 && (text[end] & 0xc0) == 0x80;)
            end--;
    return end;
}

static void put_side_by_side(FILE *file, int count, const int *widths, const char *const *cells) {
    const char *rest[MOST_CELLS];
    memcpy(rest, cells, (size_t)count * sizeof *rest);
    for (bool has_more = true; has_more; fputc('\n', file)) {
        has_more = false;
        for (int i = 0, owed = 0; i < count; i++) { // spaces are put only before more text
            int length = first_line_of(rest[i], widths[i]);
            if (length > 0)
                fprintf(file, "%*s%.*s", owed, "", length, rest[i]);
            owed = (length > 0 ? 0 : owed) + widths[i] - length + GAP;
            rest[i] += length + strspn(rest[i] + length, " ");
            has_more |= *rest[i] != '\0';
        }
    }
}

static void put_rule(Sheet sheet, char character) {
    for (int i = 0; i < sheet.width; i++)
        fputc(character, sheet.file);
    fputc('\n', sheet.file);
}

// ---- For either

void put_heading(Sheet sheet, const char *text) {
    fprintf(sheet.file, sheet.style == MARKDOWN ? "\n### %s\n\n" : "\n%s\n", text);
    if (sheet.style == PLAIN_TEXT)
        put_rule(sheet, '=');
}

void put_item(Sheet sheet, const char *label, const char *text) {
    if (sheet.style == PLAIN_TEXT) {
        put_side_by_side(sheet.file, 2, (int[]){LABEL_WIDTH, sheet.width - LABEL_WIDTH - GAP},
                         (const char *[]){label, text});
        return;
    }
    fprintf(sheet.file, "- **%s** ", label);
    print_text(sheet.file, MARKDOWN, text);
    fputc('\n', sheet.file);
}

void put_paragraph(Sheet sheet, const char *text) {
    if (sheet.style == PLAIN_TEXT) {
        put_side_by_side(sheet.file, 1, &sheet.width, &text);
        return;
    }
    print_text(sheet.file, MARKDOWN, text);
    fputc('\n', sheet.file);
}

void put_row(Sheet sheet, const Columns *columns, const char *const *cells) {
    int widths[MOST_CELLS] = {0};
    for (int i = 0; i < columns->count; i++) {
        widths[i] = columns->widths[i] + (sheet.width - 80) * columns->growth[i] / 100;
        if (sheet.style == MARKDOWN) {
            fputs("| ", sheet.file);
            print_text(sheet.file, MARKDOWN, cells[i]);
            fputs(i + 1 < columns->count ? " " : " |\n", sheet.file);
        }
    }
    if (sheet.style == PLAIN_TEXT)
        put_side_by_side(sheet.file, columns->count, widths, cells);
}

void put_titles(Sheet sheet, const Columns *columns) {
    fputc('\n', sheet.file);
    put_row(sheet, columns, columns->titles);
    if (sheet.style == PLAIN_TEXT)
        put_rule(sheet, '-');
    for (int i = 0; sheet.style == MARKDOWN && i <= columns->count; i++)
        fputs(i < columns->count ? "|---" : "|\n", sheet.file);
}

// Both docs/ and build/ are one folder below the root.
void put_group(Sheet sheet, const Columns *columns, const char *title, const char *page) {
    if (sheet.style == PLAIN_TEXT) {
        fprintf(sheet.file, "\n%s (%s)\n", title, page);
        return;
    }
    fprintf(sheet.file, "| | **[%s](../%s)** |", title, page);
    for (int i = 2; i < columns->count; i++)
        fputs(" |", sheet.file);
    fputc('\n', sheet.file);
}
