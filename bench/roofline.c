// Where a job's work lies, from its ops on the dry device. docs/roofline.md and docs/porting.md hold what this prints.
//     ltx2-roofline        the least time of the second write-up's job on a card, by chapter, as counts.c models it
//     ltx2-roofline ops    each op's share of the default job, so that a port knows which to write first
#include <inttypes.h>

#include "bench/reproduce/evidence.h"
#include "bench/shared/program.h"

typedef enum { ATTENTION, PRODUCTS, SMALL_KERNELS, DECODE, THE_REST, SHARES } Share;

static Share share_of(Stage stage, OpKind kind, Cost cost) {
    if (stage != STAGE_1 && stage != STAGE_2)
        return stage == STAGE_DECODE || stage == STAGE_ENCODE ? DECODE : THE_REST;
    switch (kind) {
    case OP_ATTENTION:
    case OP_INT8_ATTENTION:
    case OP_FP4_ATTENTION:
    case OP_SPARSE_ATTENTION: return ATTENTION;
    default: return cost.flops > 0 ? PRODUCTS : SMALL_KERNELS;
    }
}

static void write_floors(const Card *card, Error *error) {
    Table table = {{stdout, MARKDOWN, .error = error}, .columns = "lr"};
    add_cells(&table, "Modelled seconds, %s\tAttention\tLinear layers\tSmall kernels\tDecode\tThe rest\tFloor\n",
              card->name);
    for (int i = 0; i < CHAPTER_COUNT && !failed(error); i++) {
        Ltx2Job job = job_of_write_up(WRITE_UP_B);
        job.kernels = card->kernels;
        job.chapter = CHAPTERS[i]->name;
        Plan plan;
        plan_open(&plan, &job, error);
        Tally tally = tally_of(&plan, card, error);
        plan_close(&plan);

        double seconds[SHARES] = {0}, total = 0;
        for (Stage stage = 0; stage < STAGES; stage++)
            for (OpKind kind = 0; kind < OP_KINDS; kind++)
                seconds[share_of(stage, kind, tally.costs[stage][kind])] += tally.costs[stage][kind].seconds;
        add_cells(&table, "%d %s", CHAPTERS[i]->number, CHAPTERS[i]->name);
        for (Share share = 0; share < SHARES; share++) {
            add_cells(&table, "\t%.1f", seconds[share]);
            total += seconds[share];
        }
        add_cells(&table, "\t" AS_MARKUP "**%.1f**\n", total);
    }
    write_table(&table);
}

static void write_op_shares(const Plan *plan, Error *error) {
    Tally tally = tally_of(plan, &H100, error);
    Cost of[OP_KINDS] = {0}, all = {0};
    for (OpKind kind = 0; kind < OP_KINDS; kind++) {
        for (Stage stage = 0; stage < STAGES; stage++)
            add_cost(&of[kind], tally.costs[stage][kind]);
        add_cost(&all, of[kind]);
    }
    if (failed(error))
        return;
    printf("%" PRId64 "x%" PRId64 ", %" PRId64 " frames, chapter %d %s: %.0f launches, %.3g FLOP, %.3g bytes\n\n",
           plan->job.width, plan->job.height, plan->job.num_frames, plan->chapter->number, plan->chapter->name,
           all.launches, all.flops, all.bytes);
    Table table = {{stdout, .error = error}, .columns = "lr"};
    add_cells(&table, "op\tFLOPs\ttraffic\tlaunches\n");
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        if (of[kind].launches > 0)
            add_cells(&table, "%s\t%.1f%%\t%.1f%%\t%.1f%%\n", op_name(kind), 100 * of[kind].flops / all.flops,
                      100 * of[kind].bytes / all.bytes, 100 * of[kind].launches / all.launches);
    write_table(&table);
}

int main(int count, char **arguments) {
    Error error = {0};
    if (count == 1) {
        write_floors(&H100, &error);
        putchar('\n');
        write_floors(&RTX_PRO_6000, &error);
    } else if (count == 2 && strcmp(arguments[1], "ops") == 0) {
        Ltx2Job job = ltx2_default_job();
        job.model = "synthetic:22b";
        job.prompt = "A fox.";
        job.device = "dry";
        Plan plan;
        plan_open(&plan, &job, &error);
        write_op_shares(&plan, &error);
        plan_close(&plan);
    } else {
        refuse(&error, "the only argument is 'ops'");
    }
    return exit_status("ltx2-roofline", &error);
}
