// Counts each op's share of the default job with the released model's shapes, so that a port knows which to write
// first.
#include <inttypes.h>
#include <stdio.h>

#include "pipelines/stages.h"

typedef struct {
    Device device;
    Counters all, each[OP_KINDS];
} Counting;

static void count(Device *device, const Op *op, Error *error) {
    Counting *counting = (Counting *)device;
    count_op(&counting->all, op);
    count_op(&counting->each[op->kind], op);
}

static double percent(int64_t part, int64_t whole) {
    return 100 * (double)part / (double)whole;
}

static void print_shares(const Plan *plan, Error *error) {
    static Counting counting;
    counting.device = *plan->device;
    counting.device.launch = count;
    Run run;
    run_open(&run, plan, &counting.device, plan->job.num_frames, error);
    run_phase(&run, read_prompt, INT64_MAX / 2);
    run_phase(&run, make_clip, INT64_MAX / 2);
    run_close(&run);

    const Counters *all = &counting.all;
    printf("%" PRId64 "x%" PRId64 ", %" PRId64 " frames, chapter %d: %" PRId64 " launches, %.3g FLOP, %.3g bytes\n\n",
           plan->job.width, plan->job.height, plan->job.num_frames, plan->chapter->number, all->launches,
           (double)all->flops, (double)all->bytes);
    printf("%-17s %9s %9s %9s\n", "op", "FLOPs", "traffic", "launches");
    for (OpKind kind = 0; kind < OP_KINDS; kind++) {
        const Counters *own = &counting.each[kind];
        if (own->launches > 0)
            printf("%-17s %8.1f%% %8.1f%% %8.1f%%\n", op_name(kind), percent(own->flops, all->flops),
                   percent(own->bytes, all->bytes), percent(own->launches, all->launches));
    }
}

int main(void) {
    Ltx2Job job = ltx2_default_job();
    job.model = "synthetic:22b";
    job.prompt = "A fox.";
    job.device = "dry";
    Error error = {0};
    Plan plan;
    if (plan_open(&plan, &job, &error))
        print_shares(&plan, &error);
    plan_close(&plan);
    if (failed(&error))
        fprintf(stderr, "op-shares: %s\n", error.message);
    return failed(&error);
}
