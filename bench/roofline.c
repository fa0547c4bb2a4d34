// Where a job's work lies, from its ops on the dry device. docs/roofline.md and docs/porting.md hold what this prints.
//     ltx2-roofline        the least time of the second write-up's job on a card, by chapter, in the model of floor.h
//     ltx2-roofline ops    each op's share of the default job, so that a port knows which to write first
#include <inttypes.h>

#include "bench/floor.h"
#include "bench/reproduce/jobs.h"
#include "bench/shared/program.h"
#include "bench/shared/writer.h"

typedef enum { ATTENTION, PRODUCTS, SMALL_KERNELS, DECODE, THE_REST, SHARES } Share;
enum { FLOPS, BYTES, LAUNCHES, COSTS, ALL_OPS = OP_KINDS };

typedef struct {
    Device device;
    const Card *card;
    const Run *run;
    double seconds[SHARES], costs[OP_KINDS + 1][COSTS];
    Phrase chapter;
} Model;

static Share share_of(const Op *op, Stage stage) {
    if (stage != STAGE_1 && stage != STAGE_2)
        return stage == STAGE_DECODE || stage == STAGE_ENCODE ? DECODE : THE_REST;
    switch (op->kind) {
    case OP_ATTENTION:
    case OP_INT8_ATTENTION:
    case OP_FP4_ATTENTION:
    case OP_SPARSE_ATTENTION: return ATTENTION;
    default: return op_flops(op) > 0 ? PRODUCTS : SMALL_KERNELS;
    }
}

static void charge(Device *device, const Op *op, Error *error) {
    Model *model = (Model *)device;
    const double costs[COSTS] = {(double)op_flops(op), (double)op_bytes(op), 1};
    model->seconds[share_of(op, model->run->stage)] += least_seconds(model->card, op);
    for (int cost = 0; cost < COSTS; cost++) {
        model->costs[op->kind][cost] += costs[cost];
        model->costs[ALL_OPS][cost] += costs[cost];
    }
}

// The job's settings come back settled.
static Model model_of(Ltx2Job *job, const Card *card, Error *error) {
    Plan plan;
    Run run;
    Model model = {.card = card, .run = &run};
    if (plan_open(&plan, job, error)) {
        model.device = *plan.device;
        model.device.launch = charge;
        model.chapter = phrase("%d %s", plan.chapter->number, plan.chapter->name);
        run_dry(&run, &plan, &model.device, error);
        run_close(&run);
        *job = plan.job;
    }
    plan_close(&plan);
    model.run = NULL;
    return model;
}

static void write_floors(const Card *card, Error *error) {
    Table table = {{stdout, MARKDOWN, .error = error}, .columns = "lr"};
    add_cells(&table, "Modelled seconds, %s\tAttention\tLinear layers\tSmall kernels\tDecode\tThe rest\tFloor\n",
              card->name);
    for (int number = 1; find_chapter(phrase("%d", number).text, &(Error){0}) && !failed(error); number++) {
        Phrase chapter = phrase("%d", number);
        Ltx2Job job = job_of_write_up(WRITE_UP_B);
        job.kernels = card->kernels;
        job.chapter = chapter.text;
        Model model = model_of(&job, card, error);
        double total = 0;
        add_cells(&table, "%s", model.chapter.text);
        for (Share share = 0; share < SHARES; share++) {
            add_cells(&table, "\t%.1f", model.seconds[share]);
            total += model.seconds[share];
        }
        add_cells(&table, "\t" AS_MARKUP "**%.1f**\n", total);
    }
    write_table(&table);
}

static void write_op_shares(Error *error) {
    Ltx2Job job = ltx2_default_job();
    job.model = "synthetic:22b";
    job.prompt = "A fox.";
    job.device = "dry";
    Model model = model_of(&job, &H100, error);
    const double *all = model.costs[ALL_OPS];
    if (failed(error))
        return;
    printf("%" PRId64 "x%" PRId64 ", %" PRId64 " frames, chapter %s: %.0f launches, %.3g FLOP, %.3g bytes\n\n",
           job.width, job.height, job.num_frames, model.chapter.text, all[LAUNCHES], all[FLOPS], all[BYTES]);
    Table table = {{stdout, .error = error}, .columns = "lr"};
    add_cells(&table, "op\tFLOPs\ttraffic\tlaunches\n");
    for (OpKind kind = 0; kind < OP_KINDS; kind++) {
        const double *own = model.costs[kind];
        if (own[LAUNCHES] > 0)
            add_cells(&table, "%s\t%.1f%%\t%.1f%%\t%.1f%%\n", op_name(kind), 100 * own[FLOPS] / all[FLOPS],
                      100 * own[BYTES] / all[BYTES], 100 * own[LAUNCHES] / all[LAUNCHES]);
    }
    write_table(&table);
}

int main(int count, char **arguments) {
    Error error = {0};
    if (count == 1) {
        write_floors(&H100, &error);
        putchar('\n');
        write_floors(&RTX_PRO_6000, &error);
    } else if (count == 2 && strcmp(arguments[1], "ops") == 0) {
        write_op_shares(&error);
    } else {
        refuse(&error, "the only argument is 'ops'");
    }
    return exit_status("ltx2-roofline", &error);
}
