// What compare draws: the page's pictures, sound and text, the side-by-side, and how large clips are scaled down.
#include <openssl/evp.h>
#include <stdlib.h>

#include "ladder.h"
#include "weights/config.h"

static const Grid SMALL = {{3, 24, 32}};

static const cJSON *json_in_page(const char *id) {
    const char *tag = text("<script id=\"%s\" type=\"application/json\">", id),
               *start = strstr(read_text(scratch_path("a.html")), tag);
    ck_assert_ptr_nonnull(start);
    start += strlen(tag);
    write_file(scratch_path("part.json"), start, strstr(start, "</script>") - start);
    return read_json(scratch_path("part.json"));
}

static void put_decoded(const char *name, const cJSON *string) {
    const char *comma = strchr(string->valuestring, ','), *digits = comma ? comma + 1 : string->valuestring;
    unsigned char *bytes = malloc(strlen(digits));
    write_file(scratch_path(name), bytes, EVP_DecodeBlock(bytes, (const unsigned char *)digits, (int)strlen(digits)));
    free(bytes);
}

static Image picture_in(const char *name) {
    Image image;
    Error error = {0};
    image_read(scratch_path(name), &image, &error);
    ASSERT_OK(&error);
    return image;
}

// Red, green and blue as 0xRRGGBB.
static int colour_at(Image image, int64_t y, int64_t x) {
    const uint8_t *pixel = image.rgb + (y * image.width + x) * 3;
    return pixel[0] << 16 | pixel[1] << 8 | pixel[2];
}

// A is grey. B is too, but for one pixel of frame 1, at row 2 and column 5.
static void put_runs_with_one_spot(float spot) {
    MadeRun run = rippling_run(SMALL, 0, 0);
    for (int64_t i = 0; i < grid_volume(SMALL) * 3; i++)
        run.frames[i] = 0.2f;
    put_dump("a", run, "");
    run.frames[((SMALL.height + 2) * SMALL.width + 5) * 3] += spot;
    run.sound[run.samples] = 2;
    put_dump("b", run, "");
}

TEST(the_page_has_each_frame_of_each_run_and_their_sound, .runs = 2) {
    put_runs_with_one_spot(_i ? 1e-5f : 0.6f); // far too faint for 8 bits, and plain
    findings_for("a b --page a.html");
    ck_assert(cJSON_Compare(json_in_page("findings"), read_json(scratch_path("findings.json")), true));
    const cJSON *media = json_in_page("media"), *frames = json_at(media, "frames");
    ck_assert(cJSON_GetArraySize(frames) == 3 && number_at(media, "gain") == (_i ? 524288 : 8));
    for (int index = 0; index < 3 * VIEWS; index++) {
        int frame = index / VIEWS, view = index % VIEWS, plain = view == DIFFERENCE ? 0 : 0x333333;
        put_decoded("view", cJSON_GetArrayItem(cJSON_GetArrayItem(frames, frame), view));
        Image image = picture_in("view");
        int spot = frame != 1 || view == A ? plain : view == DIFFERENCE ? 0xffffff : _i ? plain : 0xcc3333;
        ck_assert(image.height == SMALL.height && image.width == SMALL.width && colour_at(image, 2, 6) == plain);
        ck_assert_int_eq(colour_at(image, 2, 5), spot);
        free(image.rgb);
    }
    for (int run = A; run < RUNS; run++) {
        put_decoded("sound", json_at(cJSON_GetArrayItem(json_at(media, "sounds"), run), "samples"));
        int16_t *codes = (int16_t *)read_file(scratch_path("sound"), NULL);
        ck_assert(codes[0] == 8192 && (codes[1] == INT16_MAX) == (run == B));
        free(codes);
    }
}

TEST(the_side_by_side_is_of_the_worst_frame) {
    put_runs_with_one_spot(0.6f);
    findings_for("a b --side-by-side a.png");
    enum { ZOOM = 8, TOP = 36 + 2 * ZOOM, LEFT = 8 + 5 * ZOOM, COLUMN = 32 * ZOOM + 8 };
    Image sheet = picture_in("a.png");
    ck_assert_int_eq(colour_at(sheet, TOP, LEFT), 0x333333);
    ck_assert_int_eq(colour_at(sheet, TOP, LEFT + COLUMN), 0xcc3333);
    ck_assert_int_eq(colour_at(sheet, TOP, LEFT + 2 * COLUMN), 0xffffff);
    ck_assert_int_eq(colour_at(sheet, TOP, LEFT + 2 * COLUMN - 1), 0);
    free(sheet.rgb);
}

TEST(names_and_prompts_stay_text) {
    const char *prompt = "</script><!-- <b>\"猫\" & \\u003c \x1b[2J\nend";
    put_dump("<img src=x>\xff\x1bé", rippling_run(SMALL, 0, 0), prompt);
    put_dump(text("%0200d", 0), rippling_run(SMALL, 0, 0), prompt);
    Outcome outcome = run_compare("'<'* 0* --page a.html --side-by-side a.png");
    assert_outcome(outcome, 0, "A            <img src=x>??é\n");
    const char *page = read_text(scratch_path("a.html"));
    ck_assert(!strstr(page, "<img") && !strstr(page, "<b>") && !strstr(page, "<!--") && !strpbrk(page, "\xff\x1b"));
    ck_assert(!strstr(page, "innerHTML") && !strstr(page, "page.css") && !strstr(page, "page.js"));
    ck_assert_str_eq(string_at(json_in_page("findings"), "b.prompt"), "</script><!-- <b>\"猫\" & \\u003c ?[2J end");
}

// Noise is the worst case for a JPEG, and its differences would cancel if the runs were shrunk first.
TEST(a_long_clip_is_shrunk_and_compressed_to_its_budget) {
    Grid size = grid_of(4097, 301, 420), one = grid_of(1, size.height, size.width);
    float *frames[RUNS] = {rippling_run(one, 0.25f, 1).frames, rippling_run(one, 0.25f, 2).frames};
    Error error = {0};
    Views views = new_views(size, page_pixels(size), 1, &error);
    draw_views(&views, size, frames);
    ck_assert(views.shrink == 3 && views.of[A].height == 101 && views.of[A].width == 140);
    double mean = 0;
    for (int i = 0; i < 101 * 140 * 3; i++)
        mean += views.of[DIFFERENCE].rgb[i] / (255.0 * 101 * 140 * 3);
    ck_assert_double_eq_tol(mean, 0.25 * 2 / 3, 0.005);

    ClipReader run = {.size = size};
    cJSON *media = new_page_media(&(Pair){.runs = {&run, &run}}, &views, &error);
    add_page_frame(media, &views, size, &error);
    add_page_still(media, &views, &error);
    ASSERT_OK(&error);
    int64_t bytes = 0;
    for (const cJSON *url = json_at(media, "frames")->child->child; url; url = url->next)
        bytes += (int64_t)strlen(url->valuestring);
    ck_assert_int_le(bytes * size.frames, 65000000);
    assert_words(json_at(media, "still")->child->valuestring, "data:image/png;");
    cJSON_Delete(media);
    free_views(&views);
}
