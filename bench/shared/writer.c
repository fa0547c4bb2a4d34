#include "bench/shared/writer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "runtime/numbers.h"

enum { MAX_COLUMNS = 64, GAP = 2, LABEL_WIDTH = 10 };

// ---- Lines on a terminal

static int characters_in(const char *text, int bytes) {
    int count = 0;
    for (int i = 0; i < bytes; i++)
        count += (text[i] & 0xc0) != 0x80;
    return count;
}

int line_length(const char *text, int width) {
    int bytes = 0, space = 0;
    for (int characters = 0; text[bytes] && characters < width; characters++) {
        space = text[bytes] == ' ' ? bytes + 1 : space;
        do
            bytes++;
        while ((text[bytes] & 0xc0) == 0x80);
    }
    return text[bytes] && space ? space : bytes;
}

typedef struct {
    int count, widths[MAX_COLUMNS]; // a column of width 0 is left out
    char kinds[MAX_COLUMNS];
} Layout;

// A cell that is wider than its column goes on in the next line. It uses up `cells`.
static void write_plain_row(FILE *file, const Layout *layout, const char **cells) {
    for (bool has_more = true; has_more; fputc('\n', file)) {
        has_more = false;
        for (int i = 0, owed = 0; i < layout->count; i++) { // spaces are put only before more text
            if (!layout->widths[i])
                continue;
            int length = line_length(cells[i], layout->widths[i]);
            while (length > 0 && cells[i][length - 1] == ' ')
                length--;
            int padding = layout->widths[i] - characters_in(cells[i], length);
            int before = layout->kinds[i] == 'r' ? padding : 0;
            if (length > 0)
                fprintf(file, "%*s%.*s", owed + before, "", length, cells[i]);
            owed = (length > 0 ? padding - before : owed + padding) + GAP;
            cells[i] += length + strspn(cells[i] + length, " ");
            has_more |= *cells[i] != '\0';
        }
    }
}

static void write_rule(Writer writer, char character) {
    for (int i = 0; i < writer.width; i++)
        fputc(character, writer.file);
    fputs(writer.width ? "\n" : "", writer.file);
}

// ---- Text

static bool is_markup(const char *text, const char *at) {
    bool inside_word = at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
    return *at == '_' ? !inside_word : strchr("\\`*[]<>&|~$", *at) != NULL;
}

void write_text(Writer writer, const char *text) {
    bool escapes = writer.style == MARKDOWN && *text != *AS_MARKUP;
    for (const char *at = text + (*text == *AS_MARKUP); *at; at++)
        fprintf(writer.file, "%s%c", escapes && is_markup(text, at) ? "\\" : "", *at);
}

void write_paragraph(Writer writer, const char *text) {
    if (writer.width) {
        write_plain_row(writer.file, &(Layout){1, .widths = {writer.width}}, &text);
        return;
    }
    write_text(writer, text);
    fputc('\n', writer.file);
}

void write_item(Writer writer, const char *label, const char *text) {
    if (writer.width) {
        Layout layout = {2, .widths = {LABEL_WIDTH, writer.width - LABEL_WIDTH - GAP}};
        write_plain_row(writer.file, &layout, (const char *[]){label, text});
        return;
    }
    fprintf(writer.file, writer.style == MARKDOWN ? "- **%s** " : "%s ", label);
    write_paragraph(writer, text);
}

void write_heading(Writer writer, const char *text) {
    fprintf(writer.file, writer.style == MARKDOWN ? "\n### %s\n\n" : "\n%s\n", text);
    write_rule(writer, '=');
}

// ---- Words for a shell. An argument may hold any bytes, while JSON takes only Unicode and a terminal obeys control
// characters. Quoting settles both: the command becomes one printable line, which can be pasted to run the job again.

// The length in bytes of the character at `text`, or 0 if it is malformed or not one to be seen.
static int printable_length(const char *text) {
    utf8proc_int32_t character;
    int length = (int)utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &character);
    if (length <= 0)
        return 0;
    utf8proc_category_t category = utf8proc_category(character);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ZS ? length : 0;
}

static bool is_printable(const char *text) {
    while (printable_length(text))
        text += printable_length(text);
    return !*text;
}

// As $'...', which bash and zsh read.
static void put_with_escapes(FILE *file, const char *word) {
    fputs("$'", file);
    while (*word) {
        int length = strchr("'\\", *word) ? 0 : printable_length(word);
        if (length)
            fprintf(file, "%.*s", length, word);
        else
            fprintf(file, "\\x%02x", (unsigned char)*word);
        word += length ? length : 1;
    }
    fputc('\'', file);
}

void write_shell_word(FILE *file, const char *word) {
    static const char PLAIN[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=:,./@%";
    if (*word && !word[strspn(word, PLAIN)])
        fputs(word, file);
    else if (is_printable(word) && !strchr(word, '\''))
        fprintf(file, "'%s'", word);
    else if (is_printable(word) && !strpbrk(word, "\"$`\\!"))
        fprintf(file, "\"%s\"", word);
    else
        put_with_escapes(file, word);
}

// ---- Tables

void add_cells(Table *table, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    if (MAKE_ROOM(table->writer.error, table->cells, table->length + length, table->capacity))
        table->length += vsnprintf(table->cells + table->length, (size_t)length + 1, format, again);
    va_end(again);
    va_end(arguments);
}

typedef struct {
    int count;
    const char *cells[MAX_COLUMNS]; // "" from `count` on
} Row;

static Row split_row(char *line) {
    Row row = {0};
    for (int i = 0; i < MAX_COLUMNS; i++) {
        row.count += line != NULL;
        row.cells[i] = line ? strsep(&line, "\t") : "";
    }
    return row;
}

// The widest of the columns that wrap gives way, until the table fits the terminal.
static void squeeze(Layout *layout, int width) {
    int excess = -GAP - width;
    for (int i = 0; i < layout->count; i++)
        excess += layout->widths[i] ? layout->widths[i] + GAP : 0;
    for (; excess > 0; excess--) {
        int *widest = &(int){1};
        for (int i = 0; i < layout->count; i++)
            widest = layout->kinds[i] == 'w' && layout->widths[i] > *widest ? &layout->widths[i] : widest;
        --*widest;
    }
}

static Layout layout_of(const Table *table, const Row *rows, int64_t count) {
    Layout layout = {.count = rows[0].count};
    for (int i = 0; i < layout.count; i++) {
        layout.kinds[i] = table->columns[smaller(i, (int64_t)strlen(table->columns) - 1)];
        for (int64_t row = count - 1; row >= (layout.widths[i] ? 0 : 1); row--) { // the title last
            const char *cell = rows[row].count > 1 ? rows[row].cells[i] : "";
            layout.widths[i] = (int)larger(layout.widths[i], characters_in(cell, (int)strlen(cell)));
        }
    }
    if (table->writer.width)
        squeeze(&layout, table->writer.width);
    return layout;
}

static void write_markdown_row(Writer writer, const Layout *layout, const Row *row, bool is_titles) {
    for (int i = 0; i < layout->count; i++)
        if (layout->widths[i]) {
            fputs("| ", writer.file);
            write_text(writer, row->cells[i]);
            fputc(' ', writer.file);
        }
    fputs("|\n", writer.file);
    for (int i = 0; is_titles && i < layout->count; i++)
        fputs(!layout->widths[i] ? "" : layout->kinds[i] == 'r' ? "|--:" : "|---", writer.file);
    fputs(is_titles ? "|\n" : "", writer.file);
}

void write_table(Table *table) {
    Writer writer = table->writer;
    Row *rows = NULL;
    int64_t count = 0, capacity = 0;
    for (char *rest = table->cells; rest && *rest && MAKE_ROOM(writer.error, rows, count, capacity);)
        rows[count++] = split_row(strsep(&rest, "\n"));
    Layout layout = count > 1 ? layout_of(table, rows, count) : (Layout){0};
    for (int64_t i = 0; i < count && layout.count; i++) {
        if (writer.style == MARKDOWN)
            write_markdown_row(writer, &layout, &rows[i], i == 0);
        else if (rows[i].count == 1)
            fprintf(writer.file, "\n%s\n", rows[i].cells[0]);
        else
            write_plain_row(writer.file, &layout, rows[i].cells);
        if (i == 0)
            write_rule(writer, '-');
    }
    free(rows);
    free(table->cells);
}

// ---- Where it goes

bool begin_text(MemoryFile *text, Error *error) {
    *text = (MemoryFile){0};
    return !failed(error) && (memory_file_open(text) || out_of_memory(error));
}

void check_text(MemoryFile *text, Error *error) {
    if (text->stream && (fflush(text->stream) != 0 || ferror(text->stream)))
        out_of_memory(error);
}

char *end_text(MemoryFile *text, Error *error) {
    char *bytes = memory_file_close(text, error);
    if (!failed(error))
        return bytes;
    free(bytes);
    return NULL;
}
