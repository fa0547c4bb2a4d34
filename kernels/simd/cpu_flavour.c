// A flavour's one entry point.
#include "kernels/simd/tuned.h"

static void launch(const Op *op, Workers *workers) {
    switch (op->kind) {
#define RUN(KIND, name, Arguments, tensors)                                                                            \
    case OP_##KIND: TUNED(name)(&op->name, workers); break;
        OP_LIST(RUN)
    case OP_KINDS: break;
    }
}

const Flavour TUNED(flavour) = {FLAVOUR_NAME, launch};
