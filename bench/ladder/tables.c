// Each table is a function from a row and a column to a cell. One printer lays them all out, in either style.
#include "bench/ladder/tables.h"

#include <ctype.h>
#include <string.h>

#include "bench/compare/decibels.h"
#include "runtime/numbers.h"
#include "weights/config.h"

// ---- Layout

enum { HEADING = -1, MAX_COLUMNS = 64 };

typedef struct Table Table;
struct Table {
    Results results;
    int rows, columns;
    Phrase (*cell)(const Table *table, int row, int column);
    uint64_t left_aligned; // a bit for each column
    const Measures *measures;
};

static bool is_markup(const char *text, const char *at) {
    bool inside_word = at > text && isalnum((unsigned char)at[-1]) && isalnum((unsigned char)at[1]);
    return *at == '_' ? !inside_word : strchr("\\`*[]<>&|~$", *at) != NULL;
}

void print_text(FILE *file, Style style, const char *text) {
    for (const char *at = text; *at; at++)
        fprintf(file, "%s%c", style == MARKDOWN && is_markup(text, at) ? "\\" : "", *at);
}

static int characters_in(const char *text) {
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80;
    return count;
}

static bool is_left_aligned(const Table *table, int column) {
    return table->left_aligned >> column & 1;
}

static void print_plain_row(FILE *file, const Table *table, const int *widths, int row) {
    int owed = 0; // spaces are printed only before more text, so that no line ends in them
    for (int column = 0; column < table->columns; column++) {
        if (!widths[column])
            continue;
        Phrase cell = table->cell(table, row, column);
        int padding = widths[column] - characters_in(cell.text);
        owed += is_left_aligned(table, column) ? 0 : padding;
        if (cell.text[0])
            fprintf(file, "%*s%s", owed, "", cell.text);
        owed = (cell.text[0] ? 0 : owed) + (is_left_aligned(table, column) ? padding : 0) + 2;
    }
    fputc('\n', file);
}

static void print_markdown_row(FILE *file, const Table *table, const int *widths, int row) {
    for (int column = 0; column < table->columns; column++)
        if (widths[column]) {
            fputs("| ", file);
            print_text(file, MARKDOWN, table->cell(table, row, column).text);
            fputc(' ', file);
        }
    fputs("|\n", file);
    for (int column = 0; row == HEADING && column < table->columns; column++)
        fputs(!widths[column] ? "" : is_left_aligned(table, column) ? "|---" : "|--:", file);
    fputs(row == HEADING ? "|\n" : "", file);
}

// A column with nothing under its heading is left out.
static void print_table(FILE *file, Style style, Table table) {
    int widths[MAX_COLUMNS] = {0};
    table.columns = (int)smaller(table.columns, MAX_COLUMNS);
    for (int column = 0; column < table.columns; column++)
        for (int row = table.rows - 1; row >= (widths[column] ? HEADING : 0); row--)
            widths[column] = (int)larger(widths[column], characters_in(table.cell(&table, row, column).text));
    for (int row = HEADING; row < table.rows; row++)
        (style == MARKDOWN ? print_markdown_row : print_plain_row)(file, &table, widths, row);
}

// ---- The overview

enum { CHAPTER, GATE, ENCODER, TOTAL_TIME, CHANGE, ENERGY, STAGES_CHANGED, OVERVIEW_COLUMNS };

static Phrase stages_beyond_noise(Results results, int index) {
    Phrase list = {""};
    Measures stages = measures_in(results, "seconds");
    for (const char **stage = stages.names; *stage; stage++)
        if (strcmp(*stage, "total") != 0 && is_beyond_noise(entry_at(results, index), *stage))
            list = phrase("%s%s%s %s", list.text, list.text[0] ? ", " : "", *stage,
                          change_phrase(results, index, *stage).text);
    return list;
}

static Phrase overview_cell(const Table *table, int row, int column) {
    static const char *const HEADINGS[OVERVIEW_COLUMNS] = {
        "Chapter", "Gate", "Encoder", "Time", "Change", "Energy", "Stages beyond noise"};
    if (row == HEADING)
        return phrase("%s", HEADINGS[column]);
    const cJSON *entry = entry_at(table->results, row);
    if (column > GATE && !is_timed(table->results))
        return (Phrase){""};
    double energy = number_at(entry, "watt_hours");
    switch (column) {
    case CHAPTER: return chapter_label(entry);
    case GATE: return phrase("%s", string_at(entry, "gate"));
    case ENCODER: return phrase("%s", string_at(entry, "encoder"));
    case TOTAL_TIME: return value_phrase(entry, "total");
    case CHANGE: return change_phrase(table->results, row, "total");
    case ENERGY: return energy > 0 ? phrase("%.3g Wh", energy) : (Phrase){""};
    default: return stages_beyond_noise(table->results, row);
    }
}

void print_overview(FILE *file, Style style, Results results) {
    print_table(file, style,
                (Table){results, results.count, OVERVIEW_COLUMNS, overview_cell,
                        .left_aligned = 1 << CHAPTER | 1 << GATE | 1 << ENCODER | 1 << STAGES_CHANGED});
}

// ---- Times and counters

static Phrase measure_cell(const Table *table, int row, int column) {
    Results results = table->results;
    const char *measure = table->measures->names[larger(row, 0)];
    if (column == 0)
        return phrase("%s", row != HEADING ? measure : is_time(entry_at(results, 0), measure) ? "Stage" : "Counter");
    if (column > results.count)
        return row == HEADING ? phrase("Change") : change_phrase(results, 1, measure);
    const cJSON *entry = entry_at(results, column - 1);
    if (row != HEADING)
        return value_phrase(entry, measure);
    return results.count <= 3 ? chapter_label(entry) : phrase("%.0f", number_at(entry, "chapter"));
}

void print_measures(FILE *file, Style style, Results results, const Measures *measures) {
    int rows = 0, columns = 1 + results.count + (results.count == 2);
    while (measures->names[rows])
        rows++;
    if (rows > 0)
        print_table(file, style, (Table){results, rows, columns, measure_cell, 1, measures});
}

// ---- Looks

enum { WHOSE, PSNR, SSIM, WORST, SEAM, SOUND, REFERENCE, DECODER, LOOK_COLUMNS };

static Phrase look_cell(const Table *table, int row, int column) {
    static const char *const HEADINGS[LOOK_COLUMNS] = {"Chapter",     "PSNR",        "SSIM",     "Worst frame",
                                                       "Loop's seam", "Sound's SNR", "From f32", "Decoder alone"};
    if (row == HEADING)
        return phrase("%s", HEADINGS[column]);
    const cJSON *entry = entry_at(table->results, row);
    bool is_compared = json_at(entry, "ssim"), has_worst = is_compared && number_at(entry, "psnr") < ENDLESS_DECIBELS;
    switch (column) {
    case WHOSE: return chapter_label(entry);
    case PSNR: return value_phrase(entry, "psnr");
    case SSIM: return is_compared ? phrase("%.4f", number_at(entry, "ssim")) : (Phrase){""};
    case WORST:
        return has_worst
                   ? phrase("%.0f, at %s", number_at(entry, "worst_frame"), value_phrase(entry, "worst_psnr").text)
                   : (Phrase){""};
    case SEAM: return value_phrase(entry, "seam_psnr");
    case SOUND: return value_phrase(entry, "audio_snr");
    case REFERENCE: return value_phrase(entry, "reference_psnr");
    default: return value_phrase(entry, "decoder_psnr");
    }
}

// A chapter that keeps the bytes has none, even if it follows one that does not.
static bool has_figures_of_look(const cJSON *entry) {
    return json_at(entry, "psnr") || json_at(entry, "reference_psnr");
}

void print_looks(FILE *file, Style style, Results results) {
    for (; results.count > 1 && !json_at(entry_at(results, 0), "reference_psnr"); results.count--)
        results.first++;
    while (results.count > 1 && !has_figures_of_look(entry_at(results, results.count - 1)))
        results.count--;
    print_table(file, style, (Table){results, results.count, LOOK_COLUMNS, look_cell, .left_aligned = 1 << WHOSE});
}

static void print_closeness(FILE *file, const cJSON *entry) {
    double chapter = number_at(entry, "chapter"), before = number_at(entry, "previous.chapter");
    const char *closeness = string_at(entry, "closeness");
    if (!json_at(entry, "previous.tiled")) {
        fprintf(file, "Chapter %.0f was not judged, for want of chapter %.0f's latents decoded in f32.\n", chapter,
                before);
        return;
    }
    fprintf(
        file,
        "Decoder alone is the PSNR against the same latents decoded in f32 without tiles. By that, chapter %.0f is %s",
        chapter, closeness);
    fprintf(file, " (%s; chapter %.0f: %s).\n", value_phrase(entry, "decoder_psnr").text, before,
            value_phrase(json_at(entry, "previous"), "decoder_psnr").text);
    if (cJSON_IsFalse(json_at(entry, "previous.tiled")))
        fprintf(file,
                "Chapter %.0f decoded this clip in one piece too. A smaller --decode-tile shows what tiles cost.\n",
                before);
}

void print_look_notes(FILE *file, Results results) {
    double reference = number_at(results.report, "reference_chapter");
    fputs("PSNR, SSIM and SNR are against the chapter before; higher is closer.\n", file);
    if (reference)
        fprintf(file, "From f32 is the PSNR against the whole job in f32 without tiles, by chapter %.0f.\n", reference);
    for (int i = 0; i < results.count; i++)
        if (json_at(entry_at(results, i), "closeness"))
            print_closeness(file, entry_at(results, i));
}

// ---- The whole page

static void print_sentence(FILE *file, Style style, const char *start, const char *text) {
    fputs(start, file);
    print_text(file, style, text);
    fputs(".\n", file);
}

static void print_gate(FILE *file, Style style, Results results) {
    bool has_gate = *string_at(entry_at(results, 0), "gate"), holds = true;
    for (int i = 0; i < results.count; i++) {
        const char *difference = string_at(entry_at(results, i), "difference");
        holds &= !*difference;
        if (*difference)
            print_sentence(file, style, "\nThe gate is broken: ", difference);
    }
    if (!has_gate)
        fputs("\nThere is no gate: this device counts, and computes nothing to compare.\n", file);
    else if (holds && has_looks(results))
        fputs("\nThe gate holds: every run that should repeat another's bytes did. Whether a change of look is "
              "acceptable is for you to judge,\nfrom the pages and side-by-sides that --comparisons writes.\n",
              file);
    else if (holds && results.count == 1 && !is_timed(results))
        fputs("\nThe gate had only one run, and nothing to compare it with.\n", file);
    else if (holds)
        fputs("\nThe gate holds: every run made the same latents, frames and sound.\n", file);
}

// The lossy chapters have over half of the counters, and each is 0 where its chapter does not run.
static Measures counters_to_show(Results results) {
    Measures all = measures_in(results, "counters"), shown = {0};
    for (int i = 0, count = 0; all.names[i]; i++) {
        const char *name = all.names[i];
        bool is_idle = strstr(name, "int8_") || strstr(name, "fp4_") || strstr(name, "sparse_");
        for (int chapter = 0; chapter < results.count; chapter++)
            is_idle &= value_of(entry_at(results, chapter), name) == 0;
        if (!is_idle)
            shown.names[count++] = name;
    }
    return shown;
}

// The report has the same for each op, with the reasons.
static void print_port(FILE *file, Style style, Results results) {
    for (int i = 0; i < results.count && json_at(entry_at(results, i), "port"); i++) {
        const cJSON *entry = entry_at(results, i), *op;
        double taken = 0, left = 0;
        cJSON_ArrayForEach(op, json_at(entry, "port.ops")) {
            taken += number_at(op, "on_port");
            left += number_at(op, "on_reference");
        }
        fprintf(file, "%sIn chapter %.0f the reference ran %.0f calls, and the port ", i == 0 ? "\n" : "",
                number_at(entry, "chapter"), left);
        print_text(file, style, string_at(entry, "port.name"));
        fprintf(file, " %.0f.\n", taken);
    }
}

void print_page(FILE *file, Style style, Results results) {
    Measures stages = measures_in(results, "seconds"), counters = counters_to_show(results);
    const char *command = string_at(results.report, "command");
    print_sentence(file, style, style == MARKDOWN ? "# The ladder\n\n" : "", job_phrase(results).text);
    print_sentence(file, style, "", source_phrase(results, overall_basis(results)).text);
    if (style == MARKDOWN && *command) // it is one line that starts with a word, so it cannot close the fence
        fprintf(file, "\n```sh\n%s\n```\n", command);
    fputc('\n', file);
    print_overview(file, style, results);
    if (is_timed(results)) {
        fputc('\n', file);
        print_measures(file, style, results, &stages);
    }
    fputc('\n', file);
    print_measures(file, style, results, &counters);
    if (has_looks(results)) {
        fputc('\n', file);
        print_looks(file, style, results);
        fputc('\n', file);
        print_look_notes(file, results);
    }
    print_port(file, style, results);
    print_gate(file, style, results);
}
