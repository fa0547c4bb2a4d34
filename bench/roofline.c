// The least time that the second write-up's job can take on a card, chapter by chapter, by the model of floor.h.
// docs/roofline.md holds what this prints.
#include <stdio.h>

#include "bench/floor.h"
#include "bench/reproduce/jobs.h"

static const Card *const CARDS[] = {&H100, &RTX_PRO_6000};

typedef enum { ATTENTION, PRODUCTS, SMALL_KERNELS, DECODE, THE_REST, SHARES } Share;

typedef struct {
    Device device;
    const Card *card;
    const Run *run;
    double seconds[SHARES];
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
    model->seconds[share_of(op, model->run->stage)] += least_seconds(model->card, op);
}

static void print_row(const Plan *plan, const Card *card, Error *error) {
    Run run;
    Model model = {*plan->device, card, .run = &run};
    model.device.launch = charge;
    run_dry(&run, plan, &model.device, error);
    run_close(&run);

    double total = 0;
    printf("| %d %s |", plan->chapter->number, plan->chapter->name);
    for (Share share = 0; share < SHARES; share++) {
        printf(" %.1f |", model.seconds[share]);
        total += model.seconds[share];
    }
    printf(" **%.1f** |\n", total);
}

int main(void) {
    Error error = {0};
    for (int i = 0; i < COUNT(CARDS) && !failed(&error); i++) {
        const Card *card = CARDS[i];
        printf("%s| Modelled seconds, %s | Attention | Linear layers | Small kernels | Decode | The rest | Floor |\n"
               "|---|--:|--:|--:|--:|--:|--:|\n",
               i == 0 ? "" : "\n", card->name);
        char chapter[16] = "1";
        for (int next = 2; find_chapter(chapter, &(Error){0}) && !failed(&error); next++) {
            Ltx2Job job = job_of_write_up(WRITE_UP_B);
            job.kernels = card->kernels;
            job.chapter = chapter;
            Plan plan;
            if (plan_open(&plan, &job, &error))
                print_row(&plan, card, &error);
            plan_close(&plan);
            snprintf(chapter, sizeof chapter, "%d", next);
        }
    }
    if (failed(&error))
        fprintf(stderr, "roofline: %s\n", error.message);
    return failed(&error);
}
