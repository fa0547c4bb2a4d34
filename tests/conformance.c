// The conformance test itself: right devices pass, and each check catches the mistake that it is there for.
#include <stdlib.h>

#include "ltx2.h"
#include "port_card.h"
#include "program.h"
#include "tests/conformance/cases.h"

typedef struct {
    Ltx2Verdicts verdicts;
    Outcome outcome; // the table, and then the error
} Tested;

static Tested test_device(Ltx2Conformance options) {
    Tested tested;
    Ltx2Error error;
    char *table;
    options.threads = 1;
    tested.outcome.status = ltx2_conformance(&options, &tested.verdicts, &table, &error);
    tested.outcome.output = text("%s%s", table ? table : "", error.message);
    free(table);
    return tested;
}

TEST(a_right_device_passes_every_op, .runs = 3, .quick = 1) {
    Card card = {.capacity = (int64_t)1 << 34};
    Ltx2Port port = port_on(&card);
    const Ltx2Conformance devices[] = {{.port = &port}, {.device = "cpu"}, {.device = "emu"}};
    Ltx2Conformance options = devices[_i];
    options.trials = full_run() ? 16 : 4;
    Tested tested = test_device(options);
    const char *output = tested.outcome.output, *failure = strstr(output, "first failed");
    ck_assert_msg(tested.outcome.status == LTX2_OK, "%.1500s", failure ? failure : output);
    ck_assert_int_eq(tested.verdicts.passed, OP_KINDS);
}

// ---- Mistakes

static Tensor out_of(const Op *op) {
    return op->tensors[0];
}

static void skips_the_last_column(Card *card, Op *op) {
    op->map.out.columns = op->map.x.columns = larger(op->map.x.columns - 1, 1);
    run_rightly(card, op);
}

static void writes_past_the_end(Card *card, Op *op) {
    run_rightly(card, op);
    set_element(out_of(op), out_of(op).rows - 1, out_of(op).columns, 0);
}

static void clears_the_gaps(Card *card, Op *op) {
    run_rightly(card, op);
    if (out_of(op).rows > 1 && out_of(op).stride > out_of(op).columns)
        set_element(out_of(op), 0, out_of(op).columns, 0);
}

static void uses_an_input_as_scratch(Card *card, Op *op) {
    run_rightly(card, op);
    set_element(op->linear.weight, 0, 0, 7);
}

static void reads_past_a_row(Card *card, Op *op) {
    op->linear.x.columns++;
    op->linear.weight.columns++;
    run_rightly(card, op);
}

static void truncates_to_bf16(Card *card, Op *op) {
    for (int64_t m = 0; m < op->fill.out.rows && op->fill.out.dtype == BF16; m++)
        for (int64_t n = 0; n < op->fill.out.columns; n++)
            set_element(op->fill.out, m, n, float_of(bits_of(op->fill.value) & 0xffff0000));
    if (op->fill.out.dtype != BF16)
        run_rightly(card, op);
}

static void rounds_ties_up(Card *card, Op *op) {
    CombineOp *combine = &op->combine;
    Tensor out = combine->out,
           wide = tensor_at(malloc((size_t)(4 * out.rows * out.columns)), F32, out.rows, out.columns);
    combine->out = wide;
    run_rightly(card, op);
    FOR_EACH_ELEMENT(m, n, out) {
        float value = element(wide, m, n);
        bool narrows = out.dtype == BF16 && !isnan(value);
        set_element(out, m, n, narrows ? float_of((bits_of(value) + 0x8000) & 0xffff0000) : value);
    }
    free(wide.data);
}

// Where a score passes 88, as it would if the largest were not taken off.
static void overflows(Card *card, Op *op) {
    run_rightly(card, op);
    if (op->attention.scale > 10)
        set_element(out_of(op), 0, 0, NAN);
}

// By less than any definition can see, as another order of a sum would.
static void nudge_if(bool wanted, Card *card, Op *op) {
    run_rightly(card, op);
    if (wanted && out_of(op).dtype == F32)
        set_element(out_of(op), 0, 0, nextafterf(element(out_of(op), 0, 0), INFINITY));
}

static void adds_in_any_order(Card *card, Op *op) {
    nudge_if(card->runs % 2, card, op);
}

static void adds_by_the_row_count(Card *card, Op *op) {
    nudge_if(true, card, op); // which is in the first row of each piece
}

static void adds_a_mask_its_own_way(Card *card, Op *op) {
    nudge_if(present(op->attention.mask) && op->attention.queries.first == 0 &&
                 !attention_part(&op->attention).suspends,
             card, op);
}

static void forgets_the_earlier_keys(Card *card, Op *op) {
    if (attention_part(&op->attention).resumes)
        run_rightly(card, &(Op){OP_FILL, .fill = {op->attention.state, 0}});
    run_rightly(card, op);
}

static void swap_largest_and_sum(Tensor state) {
    for (int64_t m = 0, at = state.columns - STATE_EXTRA; m < state.rows; m++) {
        float largest = element(state, m, at);
        set_element(state, m, at, element(state, m, at + 1));
        set_element(state, m, at + 1, largest);
    }
}

static void has_its_own_state(Card *card, Op *op) {
    if (attention_part(&op->attention).resumes)
        swap_largest_and_sum(op->attention.state);
    run_rightly(card, op);
    if (attention_part(&op->attention).suspends)
        swap_largest_and_sum(op->attention.state);
}

static void ignores_the_state(Card *card, Op *op) {
    op->int8_attention.state = NO_TENSOR;
    run_rightly(card, op);
}

static void indexes_in_32_bits(Card *card, Op *op) {
    Tensor x = op->map.x;
    for (int64_t m = 0; m < x.rows; m++) {
        Op row = *op;
        row.map.out = rows_of(op->map.out, m, 1);
        row.map.x = rows_of(shifted(x, (uint32_t)(m * x.stride)), 0, 1);
        run_rightly(card, &row);
    }
}

static void swallows_nans(Card *card, Op *op) {
    run_rightly(card, op);
    for (int64_t m = 0; m < out_of(op).rows; m++)
        for (int64_t n = 0; n < out_of(op).columns; n++)
            set_element(out_of(op), m, n, fmaxf(element(out_of(op), m, n), -BF16_MAX));
}

// Takes its bf16 inputs through f16, as a device without bf16 would. Their 8 bits fit, so only the range is lost.
static void take_through_f16(Card *card, Op *op, bool loses_large, bool loses_small) {
    enum { INPUTS = 3 }; // which leaves out attention's mask
    void *copies[INPUTS] = {0};
    for (int i = 0; i < INPUTS; i++) {
        Tensor *input = &op->tensors[i + 1], narrow = *input;
        if (!present(narrow) || narrow.dtype != BF16)
            continue;
        narrow.stride = narrow.columns;
        narrow.data = copies[i] = malloc((size_t)(narrow.rows * narrow.columns) * sizeof(uint16_t));
        FOR_EACH_ELEMENT(m, n, narrow) {
            float value = element(*input, m, n);
            value = loses_small ? rintf(value * 0x1p24f) / 0x1p24f : value;
            set_element(narrow, m, n, loses_large && fabsf(value) > 65504 ? value * INFINITY : value);
        }
        *input = narrow;
    }
    run_rightly(card, op);
    for (int i = 0; i < INPUTS; i++)
        free(copies[i]);
}

static void overflows_f16(Card *card, Op *op) {
    take_through_f16(card, op, true, false);
}

static void underflows_f16(Card *card, Op *op) {
    take_through_f16(card, op, false, true);
}

static const struct {
    const char *op;
    void (*kernel)(Card *card, Op *op);
    const char *words;
} MISTAKES[] = {
    {"map", skips_the_last_column, "\"definition\"|out[0][|, and should be "},
    {"map", writes_past_the_end, "byte 1 after the end of out was written"},
    {"map", clears_the_gaps, "the gap after row 0 of out was written"},
    {"linear", uses_an_input_as_scratch, "weight[0][0] was written|; weight "},
    {"linear", reads_past_a_row, "\"definition\"|nan"},
    {"fill", truncates_to_bf16, "\"definition\"|out bf16"},
    {"combine", rounds_ties_up, "\"definition\"|give or take 0|; function "},
    {"attention", overflows, "\"large scores\""},
    {"linear", overflows_f16, "\"range\"|times 2^26"},
    {"linear", underflows_f16, "\"range\"|times 2^-26"},
    {"gated_linear", overflows_f16, "\"range\"|times 2^26"},
    {"convolution", underflows_f16, "\"range\"|times 2^-26"},
    {"attention", overflows_f16, "\"range\"|times 2^26"},
    {"neighbourhood", underflows_f16, "\"range\"|times 2^26"},
    {"norm", underflows_f16, "\"range\"|times 2^-26"},
    {"gated_linear", adds_in_any_order, "\"repeat\"|should be exactly"},
    {"gated_linear", adds_by_the_row_count, "\"pieces\""},
    {"int8_linear", adds_by_the_row_count, "\"exact\""},
    {"attention", adds_a_mask_its_own_way, "\"mask of zeros\""},
    {"attention", forgets_the_earlier_keys, "\"pieces\""},
    {"attention", has_its_own_state, "\"state\""},
    {"int8_attention", ignores_the_state, "\"state\""},
    {"map", indexes_in_32_bits, "\"far rows\""},
    {"map", swallows_nans, "\"NaN\"|should be a NaN"},
};

TEST(a_mistake_is_caught_and_can_be_rerun, .runs = COUNT(MISTAKES)) {
    Card card = {.kernel = MISTAKES[_i].kernel, .capacity = (int64_t)1 << 34};
    Ltx2Port port = port_on(&card);
    Tested tested = test_device((Ltx2Conformance){.port = &port, .op = MISTAKES[_i].op, .trials = 8});
    assert_outcome(tested.outcome, LTX2_FAILED, text("FAILED|%s", MISTAKES[_i].words));
    ck_assert(tested.verdicts.failed == 1 && tested.verdicts.passed == 0);

    int trial = (int)strtol(strstr(tested.outcome.output, ".trial = ") + strlen(".trial = "), NULL, 10);
    tested = test_device((Ltx2Conformance){.port = &port, .op = MISTAKES[_i].op, .trial = trial});
    assert_outcome(tested.outcome, LTX2_FAILED, MISTAKES[_i].words);
}

static const char *const FLAWS[] = {
    [READS_UPLOADS_LATE] = "`upload` must be done with the host's bytes",
    [DOWNLOADS_LATE] = "`download` returned before",
    [MOVES_WHOLE_WORDS] = "any offset and length",
    [UPLOADS_AT_ONCE] = "\"queue\"|an upload took effect before the op",
    [OVERLAPS_OPS] = "\"queue\"|unless there is a wait",
};

TEST(a_flaw_in_the_queue_is_named, .runs = COUNT(FLAWS) - 1) {
    Card card = {.flaw = (Flaw)(SOUND + 1 + _i)};
    Ltx2Port port = port_on(&card);
    Tested tested = test_device((Ltx2Conformance){.port = &port, .op = "multiply_add", .trials = 4});
    assert_outcome(tested.outcome, LTX2_FAILED, FLAWS[card.flaw]);
}

TEST(every_operand_has_a_name) {
    for (OpKind kind = 0; kind < OP_KINDS; kind++)
        for (int i = 0; i < MAX_OP_TENSORS; i++)
            ck_assert_msg(!operand_name(kind, i) == (i >= op_tensor_count(kind)), "%s's %d", op_name(kind), i);
}

// ---- Other ways of being right

// As a first port has it: one plain loop for each sum.
static void norms_plainly(Card *card, Op *op) {
    NormOp *norm = &op->norm;
    for (int64_t m = 0; m < norm->x.rows; m++)
        for (int64_t first = 0, end = norm->group; first < norm->x.columns; first = end, end += norm->group) {
            float squares = 0;
            for (int64_t n = first; n < end; n++)
                squares += element(norm->x, m, n) * element(norm->x, m, n);
            float gain = 1 / sqrtf(squares / (float)norm->group + norm->epsilon);
            for (int64_t n = first; n < end; n++) {
                float weight = present(norm->weight) ? element(norm->weight, 0, n - first) : 1;
                set_element(norm->out, m, n, element(norm->x, m, n) * gain * weight);
            }
        }
}

// OpenCL allows its tanh to be five units out in the last place.
static void takes_a_librarys_tanh(Card *card, Op *op) {
    FOR_EACH_ELEMENT(m, n, op->map.out) {
        float x = element(op->map.x, m, n), bent = tanhf(0.797884561f * (x + 0.044715f * x * x * x));
        set_element(op->map.out, m, n, x * (1 + nextafterf(bent, 0)) / 2);
    }
}

static Ltx2Outcome take_rms_norm_and_gelu(Card *card, const Op *op) {
    bool takes = op->kind == OP_MAP ? op->map.function == MAP_GELU : !op->norm.centre && !present(op->norm.scale);
    return takes ? ltx2_done() : ltx2_decline("not written yet");
}

// These trials fail both kernels if they are held to the error of ours.
TEST(another_method_is_not_a_mistake, .runs = 2) {
    Card card = {.judge = take_rms_norm_and_gelu, .kernel = _i ? takes_a_librarys_tanh : norms_plainly};
    Ltx2Port port = port_on(&card);
    Tested tested = test_device((Ltx2Conformance){.port = &port, .op = _i ? "map" : "norm", .trial = _i ? 20 : 63});
    assert_outcome(tested.outcome, LTX2_OK, "1 passed");
}

// ---- Declining

static Ltx2Outcome take_only_dense_f32(Card *card, const Op *op) {
    for (int i = 0; i < op_tensor_count(op->kind); i++)
        if (present(op->tensors[i]) && (op->tensors[i].dtype != F32 || op->tensors[i].stride != op->tensors[i].columns))
            return ltx2_decline("not dense f32");
    return op->kind == OP_LINEAR ? ltx2_done() : ltx2_decline("not linear");
}

static Ltx2Outcome decline_too_late(Card *card, const Op *op) {
    set_element(out_of(op), 0, 0, 9);
    return ltx2_decline("on second thoughts");
}

static Ltx2Outcome fail_always(Card *card, const Op *op) {
    return ltx2_fail("no such kernel");
}

TEST(a_decline_is_not_a_pass) {
    Card card = {.judge = take_only_dense_f32};
    Ltx2Port all = port_on_host(&card), port = {LTX2_PORT_START, .name = "two", .state = &card};
    port.open = all.open, port.close = all.close, port.linear = all.linear, port.map = all.map;
    Tested tested = test_device((Ltx2Conformance){.port = &port, .trials = 4});
    assert_outcome(tested.outcome, LTX2_OK, "not dense f32|not linear");
    ck_assert_mem_eq(&tested.verdicts, (&(Ltx2Verdicts){1, 0, 1, OP_KINDS - 2}), sizeof tested.verdicts);

    Ltx2Conformance map = {.port = &port, .op = "map", .trials = 4};
    assert_outcome(test_device(map).outcome, LTX2_FAILED, "nothing was tested: the port two declined every trial");
    card.judge = decline_too_late;
    assert_outcome(test_device(map).outcome, LTX2_FAILED, "out[0][0] was written");
    card.judge = fail_always;
    assert_outcome(test_device(map).outcome, LTX2_FAILED, "the port two failed in map: no such kernel");
}

static bool cancel_at_once(const Ltx2Progress *progress, void *context) {
    return false;
}

TEST(a_cancelled_test_writes_nothing) {
    Ltx2Conformance options = {.device = "cpu", .report = scratch_path("r.json"), .on_progress = cancel_at_once};
    ck_assert(test_device(options).outcome.status == LTX2_CANCELLED && !file_exists(options.report));
}
