#include "setup/offers.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/text.h"
#include "setup/job.h"

static const char *const KERNELS[QUANTIZED_KERNELS] = {"int8-attention", "fp4-attention"};
static const Stage DENOISING[] = {STAGE_1, STAGE_2};
_Static_assert(QUANTIZED_KERNELS *COUNT(DENOISING) <= LTX2_MAX_OFFERS, "the report has room for each pair");

static Offers in_both_stages(const Run *run, QuantizedKernel kernel) {
    Offers first = run->counters[STAGE_1].quantized_attention[kernel];
    Offers second = run->counters[STAGE_2].quantized_attention[kernel];
    return (Offers){first.taken + second.taken, first.declined + second.declined,
                    first.why_declined ? first.why_declined : second.why_declined};
}

int64_t sparse_offers_in(const Run *run, SparseOffer verdict) {
    return run->counters[STAGE_1].sparse_offers[verdict] + run->counters[STAGE_2].sparse_offers[verdict];
}

typedef struct {
    char text[768];
} Warning;

static const char *separator(const Warning *warning) {
    return warning->text[0] ? ". " : "";
}

static void describe_declined(Warning *warning, QuantizedKernel kernel, Offers offers, const char *heir) {
    if (offers.declined > 0)
        APPEND(warning->text, "%s%s leaves %" PRId64 " of %" PRId64 " calls to %s: %s", separator(warning),
               KERNELS[kernel], offers.declined, offers.taken + offers.declined, heir, offers.why_declined);
}

// A dense layer is the user's choice, and a first stage that is too short is common, so neither is mentioned.
static void describe_unskipped(Warning *warning, const Run *run) {
    int64_t masked = sparse_offers_in(run, SPARSE_MASKED);
    if (masked > 0)
        APPEND(warning->text,
               "%ssparse-attention leaves %" PRId64 " calls dense: it takes no mask, and a weighted guide "
               "needs one without split-attention",
               separator(warning), masked);
    else if (sparse_offers_in(run, SPARSE_TAKEN) == 0 && sparse_offers_in(run, SPARSE_TOO_SHORT) > 0)
        APPEND(warning->text,
               "%ssparse-attention skips nothing: it needs a larger or longer clip, with a group of %d "
               "tokens between its first and last frames",
               separator(warning), QUERY_GROUP);
}

// Sparse attention is asked first and then FP4, so whatever INT8 takes beside it is what FP4 declined.
void warn_of_declined_calls(const Run *run) {
    Offers int8 = in_both_stages(run, INT8_KERNEL), fp4 = in_both_stages(run, FP4_KERNEL);
    Warning warning = {""};
    describe_unskipped(&warning, run);
    describe_declined(&warning, FP4_KERNEL, fp4,
                      int8.taken + int8.declined > 0 ? KERNELS[INT8_KERNEL] : "exact attention");
    describe_declined(&warning, INT8_KERNEL, int8, "exact attention");
    if (warning.text[0] && !failed(run->error))
        warn(&run->plan->job, "%s", warning.text);
}

void report_offers(Ltx2Report *report, const Run *run) {
    for (QuantizedKernel kernel = 0; kernel < QUANTIZED_KERNELS; kernel++)
        for (int i = 0; i < COUNT(DENOISING); i++) {
            Offers offers = run->counters[DENOISING[i]].quantized_attention[kernel];
            if (offers.taken + offers.declined > 0)
                report->offers[report->offer_count++] = (Ltx2Offers){
                    KERNELS[kernel], stage_name(DENOISING[i]), offers.taken, offers.declined, offers.why_declined};
        }
    Ltx2Counters *counters = &report->counters;
    const Offers *first = run->counters[STAGE_1].quantized_attention;
    const Offers *second = run->counters[STAGE_2].quantized_attention;
    counters->stage1_int8_attention_calls = first[INT8_KERNEL].taken;
    counters->stage2_int8_attention_calls = second[INT8_KERNEL].taken;
    counters->int8_attention_fallbacks = in_both_stages(run, INT8_KERNEL).declined;
    counters->stage1_fp4_attention_calls = first[FP4_KERNEL].taken;
    counters->stage2_fp4_attention_calls = second[FP4_KERNEL].taken;
    counters->fp4_attention_fallbacks = in_both_stages(run, FP4_KERNEL).declined;
}
