// The scripts in tools/, run on small trees in a scratch folder.
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "runtime/numbers.h"

static const struct {
    const char *name, *code;
} DEFINITIONS[] = {
    {"twice", "// Doubles.\n// Twice is {not} thrice.\nstatic int twice(int x) {\n    return 2 * x;\n}\n"},
    {"twice_more",
     "int twice_more(int x,\n               int y) {\n    if (x) {\n        puts(\"}\\\"(\"); // }\n    }\n\n"
     "#if A\n    return '}';\n#endif\n}\n"},
    {"Point", "typedef struct {\n    int x, y;\n} Point;\n"},
    {"Node", "// Opaque.\nstruct Node {\n    void (*visit)(Node *node);\n};\n"},
    {"Colour", "typedef enum { RED = 1, GREEN } Colour;\n"},
    {"Visitor", "typedef void (*Visitor)(Node *node);\n"},
    {"PRIMES", "static const int PRIMES[COUNT(x)] = {\n    2,\n    twice(3),\n};\n"},
    {"origin", "const Point *origin = &(Point){.x = 0};\n"},
    {"fast", "__attribute__((target(\"avx2\"))) static void fast(void) {\n}\n"},
    {"kernel", "template <int TILE = 4>\n__global__ void __launch_bounds__(256) kernel(float *x) {\n}\n"},
};

static void put(const char *name, const char *contents) {
    write_file(scratch_path(name), contents, (int64_t)strlen(contents));
}

static void assert_holds(const char *name, const char *expected) {
    char *contents = read_file(scratch_path(name), NULL);
    ck_assert_str_eq(contents, expected);
    free(contents);
}

// Runs a tool in the scratch folder, and checks its exit status and some words of what it prints.
static void assert_tool(const char *command, int status, const char *words) {
    const char *output;
    int got = run_shell(text("tools=$PWD/tools && cd '%s' && \"$tools\"/%s", scratch_path(""), command), &output);
    ck_assert_msg(got == status && strstr(output, words), "%s: status %d: %s", command, got, output);
}

// Every definition, after declarations and a macro that bear the same names.
static void put_source(void) {
    const char *source = "// A file.\n#define OPEN(twice) \\\n    {\n\nstatic int twice(int x);\n"
                         "typedef struct Node Node;\nextern const Point *origin;\nint declared(void);\n";
    for (int i = 0; i < COUNT(DEFINITIONS); i++)
        source = text("%s\n%s", source, DEFINITIONS[i].code);
    put("code.c", text("%s\nint forked = 1;\nint forked = 2;\n", source));
}

static const char *page(const char *name, const char *code) {
    return text("Before.\n\n<!-- listing: code.c %s -->\n```c\n%s```\n\n```\nkept\n```\n", name, code);
}

START_TEST(a_drifted_listing_fails_the_check_until_it_is_rewritten) {
    put_source();
    const char *stale = page(DEFINITIONS[_i].name, "old\n");
    put("page.md", stale);
    assert_tool("listings.sh check page.md", 1, "page.md: a listing has drifted");
    assert_holds("page.md", stale);
    assert_tool("listings.sh write page.md", 0, "updated");
    assert_holds("page.md", page(DEFINITIONS[_i].name, DEFINITIONS[_i].code));
    assert_tool("listings.sh check page.md", 0, "");
}
END_TEST

static const struct {
    const char *page, *complaint;
} BAD_PAGES[] = {
    {"<!-- listing: code.c gone -->\n```\nold\n```\n", "page.md:1: code.c does not define gone"},
    {"<!-- listing: code.c declared -->\n```\n```\n", "does not define declared"},
    {"<!-- listing: code.c forked -->\n```\n```\n", "several definitions of forked"},
    {"<!-- listing: moved.c twice -->\n```\n```\n", "cannot read moved.c"},
    {"<!-- listing: code.c -->\n```\n```\n", "PATH NAME"},
    {"<!-- listing: code.c twice -->\nProse.\n```\n```\n", "followed by a fenced block"},
    {"<!-- listing: code.c twice -->\n```\nProse.\n", "ends before"},
};

START_TEST(a_page_with_a_bad_listing_is_reported_and_left_alone) {
    put_source();
    put("page.md", BAD_PAGES[_i].page);
    assert_tool("listings.sh check page.md", 1, BAD_PAGES[_i].complaint);
    assert_tool("listings.sh write page.md", 1, BAD_PAGES[_i].complaint);
    assert_holds("page.md", BAD_PAGES[_i].page);
}
END_TEST

START_TEST(a_marker_inside_a_block_is_only_an_example) {
    put("page.md", text("````markdown\n%s````\n", page("gone", "old\n")));
    assert_tool("listings.sh check page.md", 0, "");
}
END_TEST

static const struct {
    const char *layer, *header, *complaint;
} INCLUDES[] = {
    {"model", "runtime/ops.h", NULL},
    {"model", "model/tokenizer.h", NULL},
    {"devices", "kernels/kernels.h", NULL},
    {"cli", "ltx2.h", NULL},
    {"cli", "cli/flags.h", NULL},
    {"runtime", "model/rope.h", "src/runtime/a.c:1: runtime may use only the layers beneath it"},
    {"cli", "runtime/error.h", "only ltx2.h"},
    {"cli", "../runtime/error.h", "path from src/"},
    {"model", "kernels/kernels.h", "only a device"},
    {"setup", "chapters/01-eager/eager.h", "may not include a chapter"},
    {"model", "bench/instruments/trace.h", "only the pipelines"},
    {"setup", "bench/ladder/ladder.h", "only bench/instruments"},
    {"extras", "runtime/error.h", "not a known layer"},
};

START_TEST(a_layer_may_include_only_those_beneath_it) {
    const char *folder = text("src/%s", INCLUDES[_i].layer), *complaint = INCLUDES[_i].complaint;
    ck_assert_int_eq(run_shell(text("mkdir -p '%s'", scratch_path(folder)), NULL), 0);
    put(text("%s/a.c", folder), text("#include \"%s\"\n", INCLUDES[_i].header));
    assert_tool("layers.sh", complaint ? 1 : 0, complaint ? complaint : "");
}
END_TEST

START_TEST(the_engine_may_name_no_chapter) {
    static const char *const CODE[] = {"f(); // as in chapter 2", "f(\"as in chapter 2\");",
                                       "f(\"Add --with sigma-sync\");", "recipe_has(recipe, \"sigma-sync\");",
                                       "f(&sigma_sync_chapter);"};
    ck_assert_int_eq(run_shell(text("cd '%s' && mkdir -p src/setup chapters/02-sigma-sync", scratch_path("")), NULL),
                     0);
    put("src/setup/a.c", text("#include \"ltx2.h\"\n%s\n", CODE[_i]));
    assert_tool("layers.sh", _i > 0, _i > 0 ? "may not name a chapter" : "");
}
END_TEST

START_TEST(the_library_exports_only_its_public_names) {
    const char *symbols;
    const char *library = text("\"$(dirname '%s')/libltx2.a\"", program_path());
    ck_assert_int_eq(run_shell(text("nm %s | grep ' t tokenizer_load$'", library), NULL), 0);
    run_shell(text("nm -g --defined-only %s | awk 'NF == 3 && $3 !~ /^ltx2_/'", library), &symbols);
    ck_assert_str_eq(symbols, "");
}
END_TEST

START_TEST(the_roofline_page_holds_what_the_model_prints) {
    const char *tables;
    ck_assert_int_eq(run_shell(text("\"$(dirname '%s')/ltx2-roofline\"", program_path()), &tables), 0);
    ck_assert_ptr_nonnull(strstr(tables, "| 13 sparse-attention |"));
    char *page = read_file("docs/roofline.md", NULL);
    ck_assert_msg(strstr(page, tables), "docs/roofline.md is out of date. Put in what `make roofline` prints");
    free(page);
}
END_TEST

SUITE(tools) {
    add_test(suite, the_roofline_page_holds_what_the_model_prints, 1);
    add_test(suite, a_drifted_listing_fails_the_check_until_it_is_rewritten, COUNT(DEFINITIONS));
    add_test(suite, a_page_with_a_bad_listing_is_reported_and_left_alone, COUNT(BAD_PAGES));
    add_test(suite, a_marker_inside_a_block_is_only_an_example, 1);
    add_test(suite, a_layer_may_include_only_those_beneath_it, COUNT(INCLUDES));
    add_test(suite, the_engine_may_name_no_chapter, 5);
    add_test(suite, the_library_exports_only_its_public_names, 1);
}
