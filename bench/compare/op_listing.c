// ltx2_list_ops: the places in a dump of ops, or some of its ops with one row of what each wrote.
#include <inttypes.h>
#include <math.h>

#include "bench/compare/op_log.h"
#include "bench/shared/writer.h"
#include "runtime/text.h"
#include "setup/job.h"

enum { DEFAULT_COLUMNS = 4, MAX_COLUMNS = 1 << 16 };

// ---- The outline

// A place's stage, step and part.
static int outline_length(const LoggedOp *op) {
    const char *end = op->place + stage_length(op);
    for (int words = strncmp(end, "/step", strlen("/step")) == 0 ? 2 : 1; words > 0 && *end; words--)
        end += 1 + strcspn(end + 1, "/");
    return (int)(end - op->place);
}

static void print_outline(FILE *file, const OpLog *log, Error *error) {
    print_log_heading(file, "Dump", log);
    if (log->failure)
        fprintf(file, "%-11s%s\n", "Failure", log->failure);
    fputc('\n', file);
    Table table = {{file, .error = error}, .columns = "rrrl"};
    add_cells(&table, "first\tops\twith values\tplace\n");
    for (int64_t first = 0, end = 0; first < log->count; first = end) {
        const LoggedOp *op = &log->ops[first];
        int length = outline_length(op);
        int64_t with_values = 0;
        for (; end < log->count && outline_length(&log->ops[end]) == length &&
               strncmp(log->ops[end].place, op->place, (size_t)length) == 0;
             end++)
            with_values += log->ops[end].wrote[0].values_at != 0;
        add_cells(&table, "%" PRId64 "\t%" PRId64 "\t%" PRId64 "\t%.*s\n", first, end - first, with_values, length,
                  op->place);
    }
    write_table(&table);
    fputs("\n--ops PATTERN lists the ops of a place, and --row N adds a row of their values.\n", file);
}

// ---- The ops

typedef struct {
    FILE *file;
    OpLog *log;
    int64_t row; // or -1
    int columns;
    bool lacks_values;
    Error *error;
} Listing;

static void print_figure(const Listing *listing, double figure) {
    fprintf(listing->file, " %10.4g", figure);
}

static void print_blanks(const Listing *listing, int64_t count, const char *blank) {
    for (; count > 0; count--)
        fprintf(listing->file, " %10s", blank);
}

static void print_row(Listing *listing, const LoggedTensor *tensor) {
    if (listing->row >= tensor->rows || !tensor->values_at) {
        listing->lacks_values |= listing->row < tensor->rows;
        print_blanks(listing, 1, listing->row < tensor->rows ? "?" : "-");
        print_blanks(listing, listing->columns, "");
        return;
    }
    int64_t start = listing->row * tensor->columns, end = start + tensor->columns;
    double squares = 0;
    for (int64_t first = 0; first < end && !failed(listing->error); first += LINE_ELEMENTS) {
        int64_t count = read_values(listing->log, tensor, first, listing->error);
        for (int64_t i = larger(start, first); i < smaller(end, first + count); i++) {
            double value = listing->log->values[i - first];
            squares += value * value;
            if (i - start < listing->columns)
                print_figure(listing, value);
        }
    }
    print_blanks(listing, listing->columns - tensor->columns, "");
    print_figure(listing, sqrt(squares / (double)tensor->columns));
}

static void print_summary(const Listing *listing, const Summary *summary) {
    print_figure(listing, summary->least);
    print_figure(listing, summary->most);
    print_figure(listing, summary->mean);
    print_figure(listing, summary->rms);
}

// Within a numbered block the place already says which, so the name is cut to what follows the first number.
static const char *short_name(const LoggedOp *op) {
    const char *blocks = strstr(op->weight, "blocks.");
    const char *dot = blocks && strstr(op->place, "/block") ? strchr(blocks + strlen("blocks."), '.') : NULL;
    return dot ? dot + 1 : op->weight;
}

static void print_op(Listing *listing, int64_t number) {
    const LoggedOp *op = &listing->log->ops[number];
    FILE *file = listing->file;
    fprintf(file, "%7" PRId64 "  %-18s", number, op->op);
    fputs(op->count == 0 ? "(only its state)\n" : "", file);
    for (const LoggedTensor *tensor = op->wrote; tensor < op->wrote + op->count; tensor++) {
        if (tensor > op->wrote)
            fprintf(file, "%11sand %-12s", "", tensor->name);
        fprintf(file, "%10s %-4s", phrase("%" PRId64 "x%" PRId64, tensor->rows, tensor->columns).text,
                DTYPE_NAMES[tensor->dtype]);
        if (listing->row >= 0)
            print_row(listing, tensor);
        else
            print_summary(listing, &tensor->summary);
        if (tensor->summary.not_finite > 0)
            fprintf(file, "  (%" PRId64 " not finite)", tensor->summary.not_finite);
        if (op->weight && tensor == op->wrote)
            fprintf(file, "  %s", short_name(op));
        fputc('\n', file);
    }
}

static void print_titles(const Listing *listing) {
    fprintf(listing->file, "%7s  %-18s%10s %-4s", "op", "name", "shape", "type");
    for (int column = 0; listing->row >= 0 && column < listing->columns; column++)
        print_blanks(listing, 1, phrase("[%" PRId64 ",%d]", listing->row, column).text);
    if (listing->row < 0)
        fprintf(listing->file, " %10s %10s %10s", "min", "max", "mean");
    print_blanks(listing, 1, listing->row >= 0 ? "row's rms" : "rms");
    fputs("  weight\n", listing->file);
}

static void print_ops(Listing *listing, const char *pattern) {
    const OpLog *log = listing->log;
    const char *place = NULL;
    int64_t most_rows = 0;
    print_titles(listing);
    for (int64_t i = 0; i < log->count && !failed(listing->error); i++) {
        const LoggedOp *op = &log->ops[i];
        if (!op_matches(pattern, i, op->place, op->op))
            continue;
        if (!place || strcmp(place, op->place) != 0)
            fprintf(listing->file, "%s\n", op->place);
        place = op->place;
        most_rows = larger(most_rows, larger(op->wrote[0].rows, 1));
        print_op(listing, i);
    }
    if (!place)
        refuse_pattern("--ops", pattern, listing->error);
    if (listing->row >= most_rows)
        refuse(listing->error, "--row %" PRId64 " is past the end: those ops have rows 0 to %" PRId64, listing->row,
               most_rows - 1);
    if (listing->lacks_values)
        fputs("\n? means that the values were not kept. Give generate this pattern as --dump-ops-values.\n",
              listing->file);
}

static void check_options(const Ltx2OpListing *options, Error *error) {
    double row = options->row.given ? options->row.value : 0;
    if (!options->path)
        refuse(error, "there is no dump to list. Name the file of --dump-ops");
    if (!(row >= 0 && row < 1e15 && row == floor(row)))
        refuse(error, "--row %g is not a row. Use a whole number from 0", row);
    if (options->columns < 0 || options->columns > MAX_COLUMNS)
        refuse(error, "--columns %d is out of range. Use 1 to %d", options->columns, MAX_COLUMNS);
    if (options->columns && !options->row.given)
        refuse(error, "--columns needs a row. Choose one with --row");
    if (options->row.given && !options->ops)
        refuse(error, "--row needs some ops. Choose them with --ops, as in --ops 'stage1/step0/*/block0'");
}

Ltx2Status ltx2_list_ops(const Ltx2OpListing *options, char **table, Ltx2Error *public_error) {
    IN_C_LOCALE;
    Error error = {0};
    OpLog log;
    MemoryFile text;
    check_options(options, &error);
    op_log_open(&log, options->path, &error);
    if (begin_text(&text, &error)) {
        Listing listing = {text.stream, &log, options->row.given ? (int64_t)options->row.value : -1,
                           options->columns ? options->columns : DEFAULT_COLUMNS, .error = &error};
        if (options->ops)
            print_ops(&listing, options->ops);
        else
            print_outline(text.stream, &log, &error);
    }
    *table = end_text(&text, &error);
    op_log_close(&log);
    return public_status(&error, public_error);
}
