// Trials of single ops on any device. A trial is one op, drawn from a seed, with all of its operands in one image of
// memory. Every byte that is not an input starts as part of a NaN: the output, the gaps between rows, and a guard zone
// on each side of each tensor. So a stray read spoils the result, and a stray or missing write shows in the image.
#pragma once

#include "kernels/shared/elements.h"
#include "runtime/device.h"
#include "tests/conformance/random.h"

enum { IMAGE_BYTES = 1 << 25, GUARD_BYTES = 256, BLANK = 0xff, LARGE_EVERY = 16 };

typedef struct {
    const char *name;
    Error *error; // what is wrong with a result
    Random random;
    bool large; // enough to be shared among threads and to be cut into blocks on every side
    bool tidy, dense, all_bf16, all_f32, suspends; // see Layout
    Op op;                                         // its tensors point into `image`
    char *image;
    int64_t bytes;
    bool rounds_weights; // the kernel gives its softmax weights to tensor cores, which take bf16
    bool by_any_method;  // the kernel may add in any order and use a library's tanh, where ours are held to less error
    char *result;        // while a definition is being checked
} Trial;

typedef struct {
    const char *name;
    Op (*draw)(Trial *trial);
} OpCase;

// ---- Drawing one (trial.c)

typedef enum {
    RAGGED,     // any size, any mix of types, gaps between rows, and any alignment that the op allows
    TIDY,       // as the pipeline's operands are: aligned, in multiples of 8 channels, and mostly bf16
    DENSE_BF16, // tidy, and the main operands have one type and no gaps: what even a first kernel takes
    DENSE_F32,
    SUSPENDING, // tidy, and sparse or quantized attention stops where it could leave a state
} Layout;

// Seeds 15, 31 and so on are large. The image is NULL, with the error set, if there is no memory for it.
Trial draw_trial(const OpCase *op_case, int seed, Layout layout, Error *error);
void end_trial(Trial *trial);
OpKind kind_of(const OpCase *op_case, Error *error);

static inline int64_t between(Trial *trial, int64_t low, int64_t high) {
    return random_between(&trial->random, low, high);
}

static inline bool coin(Trial *trial) {
    return between(trial, 0, 1);
}

static inline int64_t tidied(const Trial *trial, int64_t channels) {
    return trial->tidy ? round_up(channels, 8) : channels;
}

// Fails if a case has outgrown the room that is kept for it.
bool within_limit(const Trial *trial, int64_t size, int64_t limit);

// A tensor in the image, left blank. `lead` bytes put it off its alignment.
Tensor blank_tensor(Trial *trial, Dtype dtype, int64_t rows, int64_t columns, int64_t stride, int64_t lead);
Tensor randomised(Trial *trial, Tensor tensor, float low, float high);
int64_t any_gap(Trial *trial); // between rows

// These are F32 or BF16, and may have gaps between their rows.
Tensor any_output(Trial *trial, int64_t rows, int64_t columns);
Tensor any_input(Trial *trial, int64_t rows, int64_t columns);  // in [-1, 1), and may be one row repeated
Tensor any_weight(Trial *trial, int64_t rows, int64_t columns); // in [-1, 1), at any address

// The same, as a clip or as the tokens of attention's heads.
typedef Tensor DrawMatrix(Trial *trial, int64_t rows, int64_t columns);

static inline Tensor clip_of(DrawMatrix *draw, Trial *trial, Grid grid, int64_t columns) {
    return on_grid(draw(trial, grid_volume(grid), columns), grid);
}

static inline Tensor heads_of(DrawMatrix *draw, Trial *trial, HeadLayout heads, int64_t tokens) {
    return heads.stacked ? draw(trial, heads.count * tokens, heads.size)
                         : draw(trial, tokens, heads.count * heads.size);
}

// One of those heads, as [tokens, head size].
static inline Tensor head_in(Tensor x, HeadLayout heads, int64_t head) {
    int64_t tokens = x.rows / heads.count;
    return heads.stacked ? rows_of(x, head * tokens, tokens) : columns_of(x, head * heads.size, heads.size);
}

// Makes one element of the first input a NaN, and `out` zeros. It is for ops whose `out` can show that.
void plant_nan(Trial *trial);
bool passes_nans(OpKind kind);

// ---- Running it (trial.c)

// A device with room for an image.
typedef struct {
    Device *device;
    char *memory;
} Rig;

char *copy_of(const Trial *trial, const char *image); // for free(), or NULL with the error set

// One of the trial's tensors, in another copy of the image.
Tensor in_copy(const Trial *trial, Tensor tensor, char *copy);
Op op_in_copy(const Trial *trial, char *copy);

// ---- Judging an image (images.c)

typedef struct {
    char text[96];
} Location;

Location name_of(const Trial *trial, const void *in_image); // "out[2][5]", or "byte 3 after the end of x"
double value_at(Tensor tensor, int64_t m, int64_t n);       // of any type
bool is_unwritten(Tensor tensor, int64_t m, int64_t n);

// Fails if the images differ anywhere, or if an element of the output is a NaN or was not written.
void check_same_bytes(const Trial *trial, char *got, char *want);

// Fails if the copy differs from the trial's image.
void check_untouched(const Trial *trial, const char *copy);

// For a definition: what one element of a tensor that the op writes must be.
void expect_in(Trial *trial, Tensor before, int64_t m, int64_t n, double want, double error);
