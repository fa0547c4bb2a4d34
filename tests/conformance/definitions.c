// Each op as ops.h words it, in float64 and with the C library's functions. Apart from Philox, which has known answers
// of its own, nothing here shares arithmetic or geometry with a kernel.
#include <math.h>
#include <stdlib.h>

#include "kernels/sampling/philox.h"
#include "tests/conformance/cases.h"

static double at(Tensor tensor, int64_t row, int64_t column) {
    return element(tensor, row, column);
}

static double at_or(Tensor tensor, int64_t row, int64_t column, double otherwise) {
    return present(tensor) ? at(tensor, row, column) : otherwise;
}

// The value, give or take the error, must round to what was stored. The element is then put back as it was before the
// op, so that whatever still differs at the end was written by mistake.
void expect_in(Trial *trial, Tensor before, int64_t m, int64_t n, double want, double error) {
    Tensor out = in_copy(trial, before, trial->result);
    void *address = address_of(out, m, n);
    bool whole = out.dtype == U8 || out.dtype == I8 || out.dtype == I32;
    double got = value_at(out, m, n);
    double low = whole ? rint(want - error) : rounded(out.dtype, (float)(want - error));
    double high = whole ? rint(want + error) : rounded(out.dtype, (float)(want + error));
    if (!(got >= low && got <= high))
        fail(trial->error, "%s is %.9g%s, and should be %.9g give or take %.2g",
             name_of(trial, address_of(before, m, n)).text, got,
             is_unwritten(out, m, n) ? ", as if it had not been written" : "", want, error);
    memcpy(address, address_of(before, m, n), (size_t)dtype_bytes(out.dtype));
}

static void expect_within(Trial *trial, int64_t m, int64_t n, double want, double error) {
    expect_in(trial, trial->op.tensors[0], m, n, want, error);
}

static void expect(Trial *trial, int64_t m, int64_t n, double want, double size_of_terms) {
    expect_within(trial, m, n, want, F32_ERROR * size_of_terms);
}

typedef struct {
    double value, size;
} Sum;

static void add(Sum *sum, double term) {
    sum->value += term;
    sum->size += fabs(term);
}

static void define_linear(Trial *trial, const LinearOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        Sum sum = {0};
        add(&sum, at_or(op->bias, 0, n, 0));
        for (int64_t k = 0; k < op->x.columns; k++)
            add(&sum, at(op->x, m, k) * at(op->weight, n, k));
        expect(trial, m, n, sum.value, sum.size);
    }
}

// Moves a position into [0, length). False if it stands for a zero.
static bool pad(int64_t *position, int64_t length, Padding padding) {
    while (*position < 0 || *position >= length) {
        if (padding == PAD_ZEROS)
            return false;
        int64_t edge = *position < 0 ? 0 : length - 1;
        *position = padding == PAD_REPEAT || length == 1 ? edge : 2 * edge - *position;
    }
    return true;
}

static void define_convolution(Trial *trial, const ConvolutionOp *op) {
    int64_t taps = grid_volume(op->kernel);
    FOR_EACH_ELEMENT(m, n, op->out) {
        Sum sum = {0};
        add(&sum, at_or(op->bias, 0, n, 0));
        for (int64_t tap = 0; tap < taps; tap++) {
            Grid p = pixel_at(op->out.grid, m), t = pixel_at(op->kernel, tap);
            Grid source = grid_of(op->range.first + p.frames + t.frames * op->dilation - op->before.frames,
                                  p.height + t.height - op->before.height, p.width + t.width - op->before.width);
            if (!pad(&source.frames, op->range.total, op->time_padding) ||
                !pad(&source.height, op->x.grid.height, op->space_padding) ||
                !pad(&source.width, op->x.grid.width, op->space_padding))
                continue;
            for (int64_t c = 0, row = row_at(op->x.grid, source); c < op->x.columns; c++)
                add(&sum, at(op->x, row, c) * at(op->weight, n, c * taps + tap));
        }
        expect(trial, m, n, sum.value, sum.size);
    }
}

// One query's head and the keys that it sees, as rows and first columns of the op's first four tensors.
enum { MAX_KEYS = 2048 };
typedef struct {
    int64_t row, column, key_column, head_size, count;
    int64_t keys[MAX_KEYS], values[MAX_KEYS];
    double bias[MAX_KEYS];
} Query;

static void expect_softmax(Trial *trial, const Query *query, double scale) {
    Tensor q = trial->op.tensors[1], k = trial->op.tensors[2], v = trial->op.tensors[3];
    double weights[MAX_KEYS], maximum = -INFINITY, total = 0, score_size = 0;
    for (int64_t j = 0; j < query->count; j++) {
        Sum score = {0};
        for (int64_t i = 0; i < query->head_size; i++)
            add(&score, scale * at(q, query->row, query->column + i) * at(k, query->keys[j], query->key_column + i));
        weights[j] = score.value + query->bias[j];
        maximum = fmax(maximum, weights[j]);
        score_size = fmax(score_size, score.size);
    }
    for (int64_t j = 0; j < query->count; j++)
        total += weights[j] = exp(weights[j] - maximum);
    for (int64_t i = 0; i < query->head_size; i++) {
        Sum sum = {0};
        for (int64_t j = 0; j < query->count; j++)
            add(&sum, weights[j] / total * at(v, query->values[j], query->key_column + i));
        // An error in a score is a relative error in its weight, and the weights are summed as well as the values.
        double error = F32_ERROR * (4 + score_size) + (trial->rounds_weights ? BF16_ERROR : 0);
        expect_within(trial, query->row, query->column + i, sum.value, sum.size * error);
    }
}

static void define_attention(Trial *trial, const AttentionOp *op) {
    AttentionShape shape = attention_shape(op);
    Query query = {.head_size = shape.head_size};
    for (int64_t head = 0; head < op->heads; head++)
        for (int64_t i = 0; i < shape.queries; i++) {
            int64_t key_head = head * op->key_heads / op->heads;
            query.row = op->heads_first ? head * shape.queries + i : i;
            query.column = op->heads_first ? 0 : head * shape.head_size;
            query.key_column = op->heads_first ? 0 : key_head * shape.head_size;
            query.count = 0;
            int64_t first = op->causal_window ? larger(i - op->causal_window + 1, 0) : 0;
            for (int64_t j = first; j < (op->causal_window ? i + 1 : shape.keys); j++) {
                query.keys[query.count] = query.values[query.count] = op->heads_first ? key_head * shape.keys + j : j;
                query.bias[query.count++] = at_or(op->mask, op->mask.rows > 1 ? i : 0, j, 0);
            }
            expect_softmax(trial, &query, op->scale);
        }
}

static void define_neighbourhood(Trial *trial, const NeighbourhoodOp *op) {
    Grid clip = grid_of(op->range.total, op->k.grid.height, op->k.grid.width);
    Query query = {.head_size = op->q.columns / op->heads};
    for (query.row = 0; query.row < op->q.rows; query.row++) {
        Grid centre = moved(pixel_at(op->q.grid, query.row), grid_of(op->range.first, 0, op->key_margin));
        Grid first, size;
        for (int axis = 0; axis < AXES; axis++) {
            int64_t low = centre.axis[axis] - op->window.axis[axis] / 2, end = low + op->window.axis[axis];
            int64_t slide = low < 0 ? -low : end > clip.axis[axis] ? clip.axis[axis] - end : 0;
            first.axis[axis] = larger(low + slide, 0);
            size.axis[axis] = smaller(end + slide, clip.axis[axis]) - first.axis[axis];
        }
        for (query.count = 0; query.count < grid_volume(size); query.count++) {
            Grid key = moved(first, pixel_at(size, query.count));
            query.keys[query.count] = row_at(op->k.grid, key);
            if (op->v.grid.width < clip.width)
                key.width = clamped(key.width - op->key_margin, 0, op->v.grid.width - 1);
            query.values[query.count] = row_at(op->v.grid, key);
        }
        for (query.column = 0; query.column < op->q.columns; query.column += query.head_size) {
            query.key_column = query.column;
            expect_softmax(trial, &query, op->scale);
        }
    }
}

typedef struct {
    double mean, deviation;
} Statistics;

static Statistics statistics_of(Tensor x, bool centre, double epsilon) {
    double count = (double)(x.rows * x.columns), mean = 0, variance = 0;
    FOR_EACH_ELEMENT(m, n, x) {
        mean += centre ? at(x, m, n) / count : 0;
    }
    FOR_EACH_ELEMENT(m, n, x) {
        variance += (at(x, m, n) - mean) * (at(x, m, n) - mean) / count;
    }
    return (Statistics){mean, sqrt(variance + epsilon)};
}

static void define_norm(Trial *trial, const NormOp *op) {
    Statistics group = {0, 1};
    FOR_EACH_ELEMENT(m, n, op->out) {
        if (n % op->group == 0)
            group = statistics_of(columns_of(rows_of(op->x, m, 1), n, op->group), op->centre, op->epsilon);
        double y = (at(op->x, m, n) - group.mean) / group.deviation * at_or(op->weight, 0, n % op->group, 1);
        double error = F32_ERROR / group.deviation + error_of_squares(trial, op->group) * fabs(y); // |x| <= 1
        if (!present(op->scale)) {
            expect_within(trial, m, n, y, error);
            continue;
        }
        double low = rounded(op->out.dtype, (float)(y - error)), high = rounded(op->out.dtype, (float)(y + error));
        double factor = 1 + at(op->scale, indexed(op->index, m), n);
        expect_within(trial, m, n, (low + high) / 2 * factor + at(op->shift, indexed(op->index, m), n),
                      (high - low) / 2 * factor + F32_ERROR * (fabs(y) + 1));
    }
}

static void define_group_norm(Trial *trial, const GroupNormOp *op) {
    int64_t size = op->x.columns / op->groups;
    for (int64_t first = 0; first < op->x.columns; first += size) {
        Tensor x = columns_of(op->x, first, size);
        Statistics group = statistics_of(x, true, op->epsilon);
        FOR_EACH_ELEMENT(m, n, x) {
            double y = (at(x, m, n) - group.mean) / group.deviation;
            expect(trial, m, first + n, y * at(op->weight, 0, first + n) + at(op->bias, 0, first + n),
                   group.mean / group.deviation + 1);
        }
    }
}

static void define_map(Trial *trial, const MapOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        double x = at(op->x, m, n);
        double results[] = {[MAP_SILU] = x / (1 + exp(-x)),
                            [MAP_GELU] = x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2,
                            [MAP_TWICE_SIGMOID] = 2 / (1 + exp(-x)),
                            [MAP_AFFINE] = x * op->a + op->b,
                            [MAP_CLAMP] = fmin(fmax(x, op->a), op->b),
                            [MAP_LOG] = log(fmax(x, op->a)),
                            [MAP_LEAKY_RELU] = fmax(x, 0) + fmin(x, 0) * op->a};
        double cancelled = op->function == MAP_GELU && trial->by_any_method ? fabs(x) / 2 : 0; // in 1 + tanh
        expect(trial, m, n, results[op->function], fabs(results[op->function]) + 0.5 + cancelled);
    }
}

static void define_combine(Trial *trial, const CombineOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        double x = at(op->x, m, n), y = at(op->y, m, n * op->y.columns / op->x.columns);
        double results[] = {[COMBINE_ADD] = x + y,          [COMBINE_SUBTRACT] = x - y,     [COMBINE_MULTIPLY] = x * y,
                            [COMBINE_MAXIMUM] = fmax(x, y), [COMBINE_MINIMUM] = fmin(x, y), [COMBINE_DIVIDE] = x / y,
                            [COMBINE_HYPOT] = hypot(x, y)};
        bool is_exact = op->function != COMBINE_DIVIDE && op->function != COMBINE_HYPOT; // so a tie must go to even
        expect(trial, m, n, results[op->function], is_exact ? 0 : fabs(results[op->function]));
    }
}

static void define_multiply_add(Trial *trial, const MultiplyAddOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        expect(trial, m, n,
               at(op->x, m, n) * (op->offset + at(op->factor, indexed(op->index, m), n)) + at(op->addend, m, n), 1);
    }
}

static void define_sinusoids(Trial *trial, const SinusoidsOp *op) {
    int64_t count = op->frequencies.columns, axes = op->positions.columns;
    FOR_EACH_ELEMENT(m, n, op->out) {
        int64_t j = n % count, axis = axes - 1 - (count - 1 - j) % axes;
        double angle = element(op->positions, m, axis) * element(op->frequencies, 0, j);
        expect(trial, m, n, n < count ? cos(angle) : sin(angle), 0.2);
    }
}

// Column n turns with column `partner`, by an angle in a row of the table.
static void expect_rotated(Trial *trial, int64_t m, int64_t n, int64_t partner, int64_t row, int64_t angle) {
    Tensor x = trial->op.tensors[1], table = trial->op.tensors[2];
    double cosine = at(table, row, angle), sine = at(table, row, table.columns / 2 + angle);
    expect(trial, m, n, at(x, m, n) * cosine + at(x, m, partner) * (n < partner ? -sine : sine), 1);
}

static void define_rope(Trial *trial, const RopeOp *op) {
    int64_t half = op->head_size / 2;
    FOR_EACH_ELEMENT(m, n, op->out) {
        int64_t angle = n % half + (op->table.columns == op->x.columns ? n / op->head_size * half : 0);
        expect_rotated(trial, m, n, n % op->head_size < half ? n + half : n - half, m, angle);
    }
}

static void define_volume_rope(Trial *trial, const VolumeRopeOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        int64_t pair = n % op->table.columns / 2;
        int axis = (pair >= op->pairs.frames) + (pair >= op->pairs.frames + op->pairs.height);
        expect_rotated(trial, m, n, n ^ 1, op->origin.axis[axis] + pixel_at(op->x.grid, m).axis[axis], pair);
    }
}

static void expect_copied(Trial *trial, const CopyOp *op, int level, int64_t to, int64_t from) {
    if (level == op->depth)
        expect(trial, 0, to, at(op->x, 0, from), 0);
    else
        for (int64_t i = 0; i < op->loops[level].count; i++)
            expect_copied(trial, op, level + 1, to + i * op->loops[level].out_step, from + i * op->loops[level].x_step);
}

static void define_copy(Trial *trial, const CopyOp *op) {
    expect_copied(trial, op, 0, 0, 0);
}

static void define_gather(Trial *trial, const GatherOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        expect(trial, m, n, at(op->table, *(int32_t *)address_of(op->indices, m, 0), n), 0);
    }
}

static void define_fill(Trial *trial, const FillOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        expect(trial, m, n, op->value, 0);
    }
}

static void define_noise(Trial *trial, const NoiseOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        Grid pixel = moved(op->origin, pixel_at(op->out.grid, m));
        PhiloxWords words = philox((PhiloxWords){pixel.frames, pixel.height, pixel.width, n / 4}, op->key);
        double radius = sqrt(-2 * log((((n % 4 < 2 ? words.a : words.c) >> 8) + 1) / 0x1p24));
        double angle = 2 * M_PI * (((n % 4 < 2 ? words.b : words.d) >> 8) + 1) / 0x1p24;
        expect(trial, m, n, radius * (n % 2 ? sin(angle) : cos(angle)), radius);
    }
}

static void define_lerp(Trial *trial, const LerpOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        expect(trial, m, n, at(op->from, m, n) + at(op->weight, m, 0) * (at(op->to, m, n) - at(op->from, m, n)), 1);
    }
}

static void define_predict(Trial *trial, const PredictOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        double sigma = at(op->denoise_mask, m, 0) * at_or(op->sigmas, 0, 0, op->sigma);
        expect(trial, m, n, at(op->latent, m, n) - sigma * at(op->velocity, m, n), 1);
    }
}

static void define_euler(Trial *trial, const EulerOp *op) {
    double sigma = at_or(op->sigmas, 0, 0, op->sigma), next = at_or(op->sigmas, 0, 1, op->next);
    double down = present(op->noise) ? next * next / sigma : next, gain = (1 - next) / (1 - down);
    FOR_EACH_ELEMENT(m, n, op->out) {
        double velocity = (at(op->latent, m, n) - at(op->x0, m, n)) / sigma;
        double stepped = at(op->latent, m, n) + (down - sigma) * velocity;
        double renoise = sqrt(fmax(next * next - down * down * gain * gain, 0));
        expect(trial, m, n, gain * stepped + renoise * at_or(op->noise, m, n, 0), 1);
    }
}

static void define_resample(Trial *trial, const ResampleOp *op) {
    FOR_EACH_ELEMENT(n, channel, op->out) {
        Sum sum = {0};
        for (int64_t tap = 0; tap < op->filter.columns; tap++) {
            if (op->up && (n + op->offset - tap) % op->ratio)
                continue;
            int64_t j = op->up ? (n + op->offset - tap) / op->ratio : tap + n * op->ratio - op->offset;
            double gain = op->up ? (double)op->ratio : 1;
            add(&sum, gain * at(op->x, clamped(j, 0, op->x.rows - 1), channel) * at(op->filter, 0, tap));
        }
        expect(trial, n, channel, sum.value, sum.size);
    }
}

static void define_snake(Trial *trial, const SnakeOp *op) {
    FOR_EACH_ELEMENT(m, n, op->out) {
        double x = at(op->x, m, n), angle = x * exp(at(op->alpha, 0, n)), gain = 1 / (exp(at(op->beta, 0, n)) + 1e-9);
        expect(trial, m, n, x + sin(angle) * sin(angle) * gain, fabs(x) + fabs(angle) * gain);
    }
}

static void define_blend(Trial *trial, const BlendOp *op) {
    FOR_EACH_ELEMENT(m, n, op->tile) {
        Grid pixel = pixel_at(op->tile.grid, m);
        int64_t row = row_at(op->out.grid, moved(op->origin, pixel));
        double value = at(op->tile, m, n);
        for (int axis = 0; axis < AXES; axis++)
            value *= at(op->weights[axis], 0, pixel.axis[axis]);
        expect(trial, row, n, at(op->out, row, n) + value, 1);
    }
}

// A row of BT.709's matrix times the mean colour of a square of pixels.
static double mixed(const YuvOp *op, Grid corner, int side, const double shares[3]) {
    double sum = 0;
    for (int i = 0; i < side * side; i++)
        for (int colour = 0; colour < 3; colour++) {
            double value = at(op->rgb, row_at(op->rgb.grid, moved(corner, grid_of(0, i / side, i % side))), colour);
            sum += shares[colour] * fmin(fmax(value, 0), 1);
        }
    return sum / (side * side);
}

// An alarm that should have been raised is put back, like an element of the output.
static void expect_alarm(Trial *trial, const YuvOp *op) {
    bool damaged = false;
    FOR_EACH_ELEMENT(m, n, op->rgb) {
        damaged |= !isfinite(at(op->rgb, m, n));
    }
    Tensor alarm = in_copy(trial, op->alarm, trial->result);
    if ((isnan(at(alarm, 0, 0)) != 0) != damaged)
        fail(trial->error, "the alarm is %g, and `rgb` has %s NaN or infinity", at(alarm, 0, 0), damaged ? "a" : "no");
    if (damaged)
        set_element(alarm, 0, 0, element(op->alarm, 0, 0));
}

static void define_yuv(Trial *trial, const YuvOp *op) {
    static const double LUMA[] = {0.2126, 0.7152, 0.0722};
    static const double CHROMA[2][3] = {{-0.2126 / 1.8556, -0.7152 / 1.8556, 0.5},
                                        {0.5, -0.7152 / 1.5748, -0.0722 / 1.5748}};
    int64_t width = op->rgb.grid.width, area = op->rgb.grid.height * width;
    if (present(op->alarm))
        expect_alarm(trial, op);
    FOR_EACH_ELEMENT(frame, n, op->out) {
        if (n < area) {
            expect(trial, frame, n, 16 + 219 * mixed(op, grid_of(frame, n / width, n % width), 1, LUMA), 255);
            continue;
        }
        Grid block = pixel_at(grid_of(2, op->rgb.grid.height / 2, width / 2), n - area); // its frame is the plane
        double chroma = mixed(op, grid_of(frame, 2 * block.height, 2 * block.width), 2, CHROMA[block.frames]);
        expect(trial, frame, n, 128 + 224 * chroma, 255);
    }
}

void check_defined(Trial *trial, const char *result) {
    trial->result = copy_of(trial, result);
    if (!trial->result)
        return;
    switch (trial->op.kind) {
#define DEFINE(KIND, name, Arguments, tensors)                                                                         \
    case OP_##KIND: define_##name(trial, &trial->op.name); break;
        OP_LIST(DEFINE)
    case OP_KINDS: break;
    }
    check_untouched(trial, trial->result);
    free(trial->result);
}
