#include "bench/reproduce/files.h"

#include <stdlib.h>

#include "setup/report.h"

#define BEGIN_MARKER "<!-- reproduce: begin -->\n"
#define END_MARKER "<!-- reproduce: end -->"

typedef struct {
    char *text;
    const char *begin, *end; // of what lies between its markers
} Page;

static Page read_page(const char *path, Error *error) {
    Page page = {.text = read_small_file(path)};
    const char *marker = page.text ? strstr(page.text, BEGIN_MARKER) : NULL;
    page.begin = marker ? marker + strlen(BEGIN_MARKER) : NULL;
    page.end = marker ? strstr(page.begin, END_MARKER) : NULL;
    if (!page.end)
        refuse(error, "--page %s cannot be read, or lacks the markers that docs/reproduce.md has", path);
    return page;
}

void check_result_paths(ResultPaths paths, Error *error) {
    if (!failed(error) && output_check(paths.markdown, error) && output_check(paths.json, error) && paths.page &&
        output_check(paths.page, error))
        free(read_page(paths.page, error).text);
}

// Without a page to go into, the table gets a title and a key.
static OutputFile write_markdown(const char *path, const Page *page, const Claims *claims, const Evidence *evidence,
                                 Error *error) {
    OutputFile output = {0};
    FILE *file = !failed(error) && output_begin(&output, path, error) ? output_open(&output, error) : NULL;
    Sheet sheet = {file, .style = MARKDOWN};
    if (file && page) {
        fprintf(file, "%.*s", (int)(page->begin - page->text), page->text);
    } else if (file) {
        fputs("# The write-ups' claims, beside ours\n\n", file);
        print_key(sheet);
    }
    if (file) {
        print_claims(sheet, claims, evidence);
        fputs(page ? page->end : "", file);
    }
    output_close(&output, file, error);
    return output;
}

void write_results(ResultPaths paths, const Claims *claims, const Evidence *evidence, Error *error) {
    OutputFile files[3] = {write_markdown(paths.markdown, NULL, claims, evidence, error)};
    if (!failed(error))
        files[1] = write_json(claims_as_json(claims, evidence), paths.json, error);
    if (paths.page) {
        Page page = read_page(paths.page, error);
        if (page.end)
            files[2] = write_markdown(paths.page, &page, claims, evidence, error);
        free(page.text);
    }
    for (int i = 0; i < COUNT(files); i++)
        output_end(&files[i], error);
}
