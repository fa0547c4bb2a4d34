// A port with one op, on a pretend accelerator. It has memory of its own, and addresses that the host cannot follow.
//
//     make && ltx2 conformance --device ./libmine.so
#include <stdlib.h>

#include <ltx2_port.h>

// ---- The accelerator. A real port calls its driver here.

#define BASE ((uintptr_t)1 << 62) // the address of its first byte

typedef struct {
    char *memory;
} Card;

static void *on_card(const Card *card, const void *address) {
    return card->memory + ((uintptr_t)address - BASE);
}

static Tensor seen_by(const Card *card, Tensor tensor) {
    if (present(tensor))
        tensor.data = on_card(card, tensor.data);
    return tensor;
}

// out = round(x * (offset + factor) + addend), element by element, so `out` may be an input.
static void multiply_add_kernel(Tensor out, Tensor x, Tensor factor, Tensor addend, float offset) {
    for (int64_t m = 0; m < out.rows; m++)
        for (int64_t n = 0; n < out.columns; n++)
            set_element(out, m, n, element(x, m, n) * (offset + element(factor, m, n)) + element(addend, m, n));
}

// ---- Its memory

static Ltx2Outcome open_card(void **state) {
    *state = calloc(1, sizeof(Card));
    return *state ? ltx2_done() : ltx2_fail("there is no card");
}

static void close_card(void *state) {
    free(((Card *)state)->memory);
    free(state);
}

static Ltx2Outcome reserve(void *state, int64_t bytes, void **block) {
    Card *card = state;
    free(card->memory);
    card->memory = malloc((size_t)bytes);
    *block = (void *)BASE;
    return card->memory ? ltx2_done() : ltx2_fail("the card's memory is too small");
}

static Ltx2Outcome upload(void *state, void *to, const void *from, int64_t bytes) {
    memcpy(on_card(state, to), from, (size_t)bytes);
    return ltx2_done();
}

static Ltx2Outcome download(void *state, void *to, const void *from, int64_t bytes) {
    memcpy(to, on_card(state, from), (size_t)bytes);
    return ltx2_done();
}

// ---- Its ops

static Ltx2Outcome multiply_add(void *state, const MultiplyAddOp *op) {
    if (present(op->index))
        return ltx2_decline("rows chosen by an index");
    multiply_add_kernel(seen_by(state, op->out), seen_by(state, op->x), seen_by(state, op->factor),
                        seen_by(state, op->addend), op->offset);
    return ltx2_done();
}

const Ltx2Port ltx2_port = {
    LTX2_PORT_START,
    .name = "mine",
    .open = open_card,
    .close = close_card,

    // A device that works on the host's memory leaves these out.
    .reserve = reserve,
    .upload = upload,
    .download = download,

    // A member for each op that it has, named as in OP_LIST.
    .multiply_add = multiply_add,
};
