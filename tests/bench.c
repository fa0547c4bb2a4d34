// make bench with a port, and the writer of tables.
#include <stdlib.h>

#include "bench/shared/writer.h"
#include "program.h"
#include "runtime/numbers.h"

static Outcome run_bench(const char *port, const char *op) {
    const char *device = built_path(text("ports/lib%s.so", port));
    return run_command("'%s' --device '%s' %s", built_path("ltx2-bench"), device, op);
}

// What follows the CPU's rate in an op's first row.
static const char *port_cells(Outcome outcome, const char *op) {
    const char *row = strstr(outcome.output, text("\n%s ", op)), *rate = row ? strstr(row, "B/s") : NULL;
    ck_assert_msg(rate, "there is no row for %s: %s", op, outcome.output);
    return text("%.*s", (int)strcspn(rate + 3, "\n"), rate + 3);
}

TEST(the_example_port_is_timed_on_the_op_that_it_has) {
    Outcome outcome = run_bench("mine", "");
    assert_outcome(outcome, 0, "port mine|1536 x 4096|tiny, 4 x 32|Not implemented by the port: linear");
    ck_assert(strtod(port_cells(outcome, "multiply_add"), NULL) > 0);
    ck_assert_ptr_null(strstr(outcome.output, "video projection"));
}

TEST(a_queue_counts_and_what_is_left_to_the_cpu_does_not) {
    Outcome outcome = run_bench("queued", "");
    assert_outcome(outcome, 0, "declined: too many rows|it needs 37.7 MB of memory");
    char *unit;
    double time = strtod(port_cells(outcome, "fill"), &unit);
    ck_assert_msg(time >= 2 && has_prefix(unit, " ms"), "%s", outcome.output);
    ck_assert_msg(!strpbrk(port_cells(outcome, "lerp"), "0123456789"), "%s", outcome.output);
}

TEST(what_cannot_be_timed_is_named) {
    assert_outcome(run_bench("mine", "rope"), 0, "Not implemented by the port: rope\n");
    assert_outcome(run_bench("mine", "peak"), 2, "no op called \"peak\"");
    assert_outcome(run_bench("absent", ""), 2, "cannot be opened");
    assert_outcome(run_bench("lost", ""), 1, "failed in predict: an illegal address");
}

static const struct {
    Style style;
    int width;
    const char *text;
} TABLES[] = {
    {PLAIN_TEXT, 0, "Name              Time\none *long* name  1 ±2%\nb                20 ms\n"},
    {PLAIN_TEXT, 16, "Name        Time\n----------------\none        1 ±2%\n*long*\nname\nb          20 ms\n"},
    {MARKDOWN, 0, "| Name | Time |\n|---|--:|\n| one \\*long\\* name | 1 ±2% |\n| b | 20 ms |\n"},
};

TEST(a_table_is_aligned_wrapped_or_escaped, .runs = COUNT(TABLES)) {
    Error error = {0};
    MemoryFile page;
    Table table = {{memory_file_open(&page), TABLES[_i].style, &error, TABLES[_i].width}, .columns = "wr"};
    add_cells(&table, "Name\tEmpty\tTime\none *long* name\t\t1 ±2%%\nb\t\t%d ms\n", 20);
    write_table(&table);
    char *written = end_text(&page, &error);
    ck_assert_str_eq(written, TABLES[_i].text);
    free(written);
}
