// The chart is a column of panels under a title, and over the command that made it. Every bar starts at zero and has
// its figure beside it, so there are no axes.
#include "bench/ladder/report.h"

#include <math.h>

#include "runtime/numbers.h"

enum { WIDTH = 800, MARGIN = 20, BAR_LEFT = 160, BAR_ROOM = 400, BAR_HEIGHT = 16, ROW = 24, SMALL_LINE = 16 };
enum { LINE_CHARACTERS = 112, MOST_LINES = 4 };

typedef struct {
    FILE *file; // NULL while the height is being measured
    int y;      // the baseline of the last line
} Canvas;

// ---- Shapes

static void put_escaped(FILE *file, const char *text, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        if (strchr("<>&", text[i]))
            fprintf(file, "&#%d;", text[i]);
        else
            fputc(text[i], file);
}

static void put_text(const Canvas *canvas, double x, const char *attributes, const char *text) {
    if (!canvas->file)
        return;
    fprintf(canvas->file, "<text x=\"%.1f\" y=\"%d\"%s>", x, canvas->y, attributes);
    put_escaped(canvas->file, text, strlen(text));
    fputs("</text>\n", canvas->file);
}

static void put_box(const Canvas *canvas, double x, double width, int height, const char *colour) {
    if (canvas->file)
        fprintf(canvas->file, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", x,
                canvas->y - 4.5 - height / 2.0, width, height, colour);
}

static void put_small_print(Canvas *canvas, const char *text) {
    for (int line = 1; *text && line <= MOST_LINES; line++) {
        int length = line_length(text, LINE_CHARACTERS);
        canvas->y += SMALL_LINE;
        put_text(canvas, MARGIN, " font-size=\"11\" fill=\"#555\"",
                 phrase("%.*s%s", length, text, line == MOST_LINES && text[length] ? "..." : "").text);
        text += length;
    }
}

// ---- Panels

// Okabe and Ito's colours, which stay apart for colour-blind readers.
static const char *colour_of(Results results, const char *measure) {
    static const char *const COLOURS[] = {"#bbbbbb", "#f0e442", "#56b4e9", "#cc79a7",
                                          "#0072b2", "#e69f00", "#009e73", "#d55e00"};
    Measures stages = measures_in(results, "seconds");
    for (int i = 0; i < COUNT(COLOURS) && stages.names[i]; i++)
        if (strcmp(stages.names[i], measure) == 0)
            return COLOURS[i];
    return COLOURS[2];
}

static bool is_total(const char *measure) {
    return strcmp(measure, "total") == 0;
}

static void put_legend(Canvas *canvas, Results results) {
    Measures stages = measures_in(results, "seconds");
    for (int i = 0; stages.names[i] && !is_total(stages.names[i]); i++) {
        put_box(canvas, BAR_LEFT + 76 * i, 10, 10, colour_of(results, stages.names[i]));
        put_text(canvas, BAR_LEFT + 76 * i + 14, " font-size=\"12\"", stages.names[i]);
    }
}

// The stages' medians need not add up to the total's, so they share out its length.
static void put_stages(const Canvas *canvas, Results results, const cJSON *entry, double length) {
    Measures stages = measures_in(results, "seconds");
    double sum = 0, x = BAR_LEFT;
    for (const char **stage = stages.names; *stage && !is_total(*stage); stage++)
        sum += value_of(entry, *stage);
    for (const char **stage = stages.names; sum > 0 && *stage && !is_total(*stage); stage++) {
        double share = length * value_of(entry, *stage) / sum;
        put_box(canvas, x, share, BAR_HEIGHT, colour_of(results, *stage));
        x += share;
    }
}

// A clip that is identical to another is endlessly far up the scale, so it has its word and no bar.
static double length_of(const cJSON *entry, const char *measure) {
    double value = value_of(entry, measure);
    return is_in_decibels(measure) && (value < 0 || value >= ENDLESS_DECIBELS) ? 0 : value;
}

static double reach_of(const cJSON *entry, const char *measure) {
    return fmax(length_of(entry, measure), number_at(entry, "timing.%s.most", measure));
}

static void put_bar(Canvas *canvas, Results results, int index, const char *measure, double scale) {
    const cJSON *entry = entry_at(results, index);
    double length = scale * length_of(entry, measure), end = BAR_LEFT + scale * reach_of(entry, measure);
    canvas->y += ROW;
    put_text(canvas, MARGIN, "", chapter_label(entry).text);
    if (is_total(measure))
        put_stages(canvas, results, entry, length);
    else
        put_box(canvas, BAR_LEFT, length, BAR_HEIGHT, colour_of(results, measure));
    if (is_time(entry, measure)) { // a whisker from the fastest round to the slowest
        double start = BAR_LEFT + scale * number_at(entry, "timing.%s.least", measure);
        put_box(canvas, start, end - start, 1, "#222");
        put_box(canvas, start - 0.5, 1, 8, "#222");
        put_box(canvas, end - 0.5, 1, 8, "#222");
    }
    Phrase change = index > 0 ? change_since_before(results, index, measure) : (Phrase){""};
    if (strcmp(string_at(entry, "gate"), "differs") == 0)
        change = phrase("breaks the gate");
    bool has_news = change.text[0] && strcmp(change.text, "none") != 0;
    put_text(canvas, end + 8, "",
             phrase("%s%s", value_phrase(entry, measure).text, has_news ? phrase(" (%s)", change.text).text : "").text);
}

static void put_panel(Canvas *canvas, Results results, const char *measure) {
    double longest = 0;
    for (int i = 0; i < results.count; i++)
        longest = fmax(longest, reach_of(entry_at(results, i), measure));
    canvas->y += ROW + 10;
    put_text(canvas, MARGIN, " font-weight=\"bold\"", measure);
    if (is_total(measure))
        put_legend(canvas, results);
    for (int i = 0; i < results.count; i++)
        if (value_phrase(entry_at(results, i), measure).text[0])
            put_bar(canvas, results, i, measure, longest > 0 ? BAR_ROOM / longest : 0);
}

// ---- The whole

static Measures usual_costs(Results results) {
    if (is_timed(results))
        return (Measures){{"total"}};
    Measures counters = measures_in(results, "counters"), changed = {{"launches"}};
    const cJSON *first = entry_at(results, 0), *last = entry_at(results, results.count - 1);
    int count = 0;
    for (const char **counter = counters.names; *counter; counter++)
        if (value_of(first, *counter) != value_of(last, *counter))
            changed.names[count++] = *counter;
    return changed;
}

static Measures usual_measures(Results results) {
    Measures measures = usual_costs(results);
    int count = 0;
    while (count < MAX_MEASURES - 2 && measures.names[count])
        count++;
    if (has_looks(results))
        measures.names[count++] = "psnr";
    if (has_looks(results) && number_at(results.report, "reference_chapter"))
        measures.names[count] = "reference_psnr";
    return measures;
}

static int put_everything(FILE *file, Results results, const Measures *measures) {
    Canvas canvas = {file, MARGIN + 10};
    put_text(&canvas, MARGIN, " font-size=\"15\" font-weight=\"bold\"", job_phrase(results).text);
    for (const char *const *measure = measures->names; *measure; measure++)
        put_panel(&canvas, results, *measure);
    canvas.y += SMALL_LINE;
    put_small_print(&canvas, phrase("%s.", source_phrase(results, basis_of(results, measures)).text).text);
    put_small_print(&canvas, string_at(results.report, "command"));
    return canvas.y + MARGIN;
}

void draw_chart(FILE *file, Results results, const Measures *measures) {
    Measures chosen = measures ? *measures : usual_measures(results);
    const char *command = string_at(results.report, "command");
    int height = put_everything(NULL, results, &chosen);
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
            "font-family=\"Helvetica, Arial, sans-serif\" font-size=\"13\" fill=\"#222\">\n<desc>",
            WIDTH, height, WIDTH, height);
    put_escaped(file, command, strlen(command));
    fputs("</desc>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n", file);
    put_everything(file, results, &chosen);
    fputs("</svg>\n", file);
}
