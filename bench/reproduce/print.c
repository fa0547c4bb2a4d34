#include "bench/reproduce/print.h"

#include "runtime/json.h"
#include "runtime/text.h"

static const struct {
    const char *title, *theirs, *modelled;
} WRITE_UP_FACTS[WRITE_UPS] = {
    {"A. The SGLang write-up: host overhead in the LTX-2 loop",
     "Quoted from an SGLang pull request by mickqian: LTX-2 19B, two-stage, eager mode, on two H200s.",
     "The roofline of that job, shared perfectly by two H200s."},
    {"B. The ComfyUI write-up: LTX-2.5 from 130 s to 43 s",
     "Quoted from the article 'Your Fast Attention Path Was Silently Falling Back 384 Times per Clip': ten seconds of "
     "1080p with a guide frame, warm, on one RTX PRO 6000 Blackwell (96 GB) capped at 600 W.",
     "The roofline of that job on an RTX PRO 6000."}};

// ---- Where a figure is from

static Phrase board_phrase(const Board *board) {
    return board->power_cap_watts > 0 ? phrase("%s, capped at %.0f W", board->name, board->power_cap_watts)
                                      : phrase("%s, whose cap is not known", board->name);
}

static Phrase source_of(Origin origin, WriteUp write_up, const Evidence *evidence) {
    const Timings *timings = &evidence->timings;
    switch (origin) {
    case ON_DRY: return phrase("On the dry device: %s.", evidence->counts.jobs[write_up].text);
    case ON_POCKET: return phrase("On the CPU, with the pocket model or, for one op, random operands.");
    case ON_CARD: return phrase("On one %s: %s.", board_phrase(&timings->board).text, timings->jobs[write_up].text);
    case BY_ROOFLINE: return phrase("%s", WRITE_UP_FACTS[write_up].modelled);
    default: return (Phrase){""};
    }
}

static const char *place_of(Origin origin) {
    return origin == ON_POCKET ? " (CPU)" : origin == ON_CARD ? " (GPU)" : "";
}

static void print_sources(Sheet sheet, const Claims *claims, WriteUp write_up, const Evidence *evidence) {
    put_item(sheet, "Theirs:", WRITE_UP_FACTS[write_up].theirs);
    for (Origin origin = ON_DRY; origin <= BY_ROOFLINE; origin++) {
        const Claim *claim = claims->each, *end = claim + claims->count;
        while (claim < end && (claim->topic.write_up != write_up || claim->ours.origin != origin))
            claim++;
        if (claim < end)
            put_item(sheet, phrase("%s:", mark_of(claim)).text, source_of(origin, write_up, evidence).text);
    }
}

// ---- The claims

typedef struct {
    char text[2 * sizeof(Phrase) + 1];
} Explanation;

static Explanation explanation_of(const Claim *claim) {
    Explanation explanation = {""};
    const char *why = is_unexplained(claim) ? "This should not differ: it is a fault in ltx2.c." : claim->why.text;
    APPEND(explanation.text, "%s%s%s", why, *why && claim->ours.note.text[0] ? " " : "", claim->ours.note.text);
    return explanation;
}

// Claims that have the same explanation share it.
static void print_explanations(Sheet sheet, const Claim *first, const Claim *end) {
    bool is_told[MAX_CLAIMS] = {0};
    fputc('\n', sheet.file);
    for (const Claim *claim = first; claim < end; claim++) {
        Explanation explanation = explanation_of(claim);
        if (is_told[claim - first] || !explanation.text[0])
            continue;
        char ids[512] = "";
        for (const Claim *other = claim; other < end; other++)
            if (strcmp(explanation_of(other).text, explanation.text) == 0) {
                APPEND(ids, "%s%s", ids[0] ? ", " : "", other->id);
                is_told[other - first] = true;
            }
        put_item(sheet, ids, explanation.text);
    }
}

static void print_table(Sheet sheet, const Claim *first, const Claim *end) {
    static const Columns COLUMNS = {
        5, {"", "Claim", "Theirs", "Ours", "Mark"}, {3, 22, 14, 14, 19}, {0, 42, 20, 22, 16}};
    put_titles(sheet, &COLUMNS);
    for (const Claim *claim = first; claim < end; claim++) {
        if (claim == first || claim->topic.title != claim[-1].topic.title)
            put_group(sheet, &COLUMNS, claim->topic.title, claim->topic.lesson);
        Phrase mark = phrase("%s%s%s%s", mark_of(claim), place_of(claim->ours.origin), *verdict_of(claim) ? ", " : "",
                             verdict_of(claim));
        const char *ours = claim->ours.text.text[0] ? claim->ours.text.text : "-";
        put_row(sheet, &COLUMNS, (const char *[]){claim->id, claim->what.text, claim->theirs.text, ours, mark.text});
    }
}

static void print_summary(Sheet sheet, const Claims *claims) {
    int marks[BY_ROOFLINE + 1] = {0}, agreements[OTHER_HARDWARE + 1] = {0};
    for (const Claim *claim = claims->each; claim < claims->each + claims->count; claim++) {
        marks[claim->ours.origin]++;
        agreements[claim->agreement] += claim->ours.origin != BY_ROOFLINE;
    }
    fputc('\n', sheet.file);
    put_paragraph(sheet, phrase("Of %d claims, %d are measured, %d counted, %d only modelled and %d not reproduced. Of "
                                "those measured or counted, %d agree, %d differ and %d match by our choice.",
                                claims->count, marks[ON_POCKET] + marks[ON_CARD], marks[ON_DRY], marks[BY_ROOFLINE],
                                marks[NOT_REPRODUCED], agreements[AGREES], agreements[DIFFERS], agreements[OUR_CHOICE])
                             .text);
}

// ---- The timed runs

static Phrase spread_phrase(const Runs *runs, Measure measure) {
    Spread spread = spread_of_runs(runs, measure);
    if (spread.least == 0)
        return phrase("-");
    Phrase median = measure_phrase(measure, spread.median);
    double half_range = (spread.most - spread.least) / 2 / spread.median;
    return measure == WARM_SECONDS && runs->count > 1 ? phrase("%s +-%.1f%%", median.text, 100 * half_range) : median;
}

static void print_runs(Sheet sheet, const Timings *timings, WriteUp write_up) {
    static const char *const EQUALITIES[] = {"-", "equal", "not equal"};
    static const Columns COLUMNS = {7,
                                    {"Version", "Chapter", "Rounds", "Time", "Loading", "Energy", "Bytes"},
                                    {14, 11, 6, 15, 7, 8, 7},
                                    {10, 10, 10, 10, 10, 10, 10}};
    fputc('\n', sheet.file);
    put_paragraph(sheet, phrase("%s %c: %s", timings->is_rehearsal ? "In place of job" : "Job", letter_of(write_up),
                                timings->jobs[write_up].text)
                             .text);
    put_titles(sheet, &COLUMNS);
    FOR_EACH_VERSION(version, write_up) {
        const VersionSettings *settings = &VERSION_SETTINGS[version];
        const Runs *runs = &timings->of[version];
        Phrase chapter = settings->with[0]      ? phrase("%s with %s", settings->chapter, settings->with[0])
                         : settings->without[0] ? phrase("%s without %s", settings->chapter, settings->without[0])
                                                : phrase("%s", settings->chapter);
        put_row(sheet, &COLUMNS,
                (const char *[]){settings->name, chapter.text, phrase("%d", runs->count).text,
                                 runs->why_not.text[0] ? "cannot run" : spread_phrase(runs, WARM_SECONDS).text,
                                 spread_phrase(runs, LOAD_SECONDS).text, spread_phrase(runs, WATT_HOURS).text,
                                 EQUALITIES[equality_of(timings, version)]});
    }
}

static void print_timings(Sheet sheet, const Timings *timings) {
    put_heading(sheet, timings->is_rehearsal ? "A rehearsal: these are not the write-ups' jobs" : "The timed runs");
    if (timings->is_rehearsal)
        put_paragraph(sheet,
                      phrase("Small jobs ran on the %s device, to try the path that a GPU takes. No claim above "
                             "uses their times, which are not speeds.%s",
                             timings->device, timings->board.name[0] ? " The energy is a mock driver's invention." : "")
                          .text);
    else
        put_paragraph(sheet, phrase("Measured on one %s: medians of warm, interleaved rounds, +- half their range. The "
                                    "time leaves out loading the weights, and the energy does not.",
                                    board_phrase(&timings->board).text)
                                 .text);
    for (WriteUp write_up = 0; write_up < WRITE_UPS; write_up++)
        print_runs(sheet, timings, write_up);
}

// ---- All of it

void print_key(Sheet sheet) {
    put_paragraph(sheet,
                  "Each claim of the two write-ups, beside what ltx2.c finds. A figure of ours is measured (it was "
                  "computed), counted (from the job's shapes, at full size) or modelled (by a roofline). A "
                  "modelled time is a floor, and reproduces nothing. Their jobs are our inference, and chapter 1 was "
                  "written to have their waste: a count that agrees supports that inference, and is no measurement of "
                  "their code. docs/reproduce.md says more.");
}

void print_claims(Sheet sheet, const Claims *claims, const Evidence *evidence) {
    const Claim *first = claims->each;
    for (WriteUp write_up = 0; write_up < WRITE_UPS; write_up++) {
        const Claim *end = first + claims->in_write_up[write_up];
        put_heading(sheet, WRITE_UP_FACTS[write_up].title);
        print_sources(sheet, claims, write_up, evidence);
        print_table(sheet, first, end);
        print_explanations(sheet, first, end);
        first = end;
    }
    if (evidence->timings.device)
        print_timings(sheet, &evidence->timings);
    print_summary(sheet, claims);
}

static void add_side(cJSON *entry, const char *name, const char *text, double value, const char *source) {
    cJSON *side = json_add_object(entry, name);
    add_text(side, "text", text);
    json_add_number(side, "value", value); // null for a NaN
    add_text(side, "source", source);
}

cJSON *claims_as_json(const Claims *claims, const Evidence *evidence) {
    cJSON *json = cJSON_CreateObject(), *list = json_add_array(json, "claims");
    for (const Claim *claim = claims->each; claim < claims->each + claims->count; claim++) {
        WriteUp write_up = claim->topic.write_up;
        cJSON *entry = json_add_object(list, NULL);
        add_text(entry, "id", claim->id);
        add_text(entry, "topic", claim->topic.title);
        add_text(entry, "claim", claim->what.text);
        add_side(entry, "theirs", claim->theirs.text, claim->theirs.value, WRITE_UP_FACTS[write_up].theirs);
        add_side(entry, "ours", claim->ours.text.text, claim->ours.value,
                 source_of(claim->ours.origin, write_up, evidence).text);
        add_text(entry, "mark", mark_of(claim));
        add_text(entry, "verdict", verdict_of(claim));
        add_text(entry, "why", explanation_of(claim).text);
    }
    const Timings *timings = &evidence->timings;
    json_add(json, "timings", timings->device ? timings_as_json(timings) : cJSON_CreateNull());
    return json;
}
