#include "bench/instruments/op_dump.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "bench/shared/figures.h"
#include "runtime/json.h"
#include "runtime/text.h"
#include "setup/job.h"

#define DEFAULT_PATTERN "stage1/step0"

struct OpDump {
    OpWatcher watcher;
    const Ltx2Job *job;
    OutputFile output;
    FILE *file;
    Error unwritten; // why the file is of no use
    int64_t count;
    int64_t room, wanted; // for values, in bytes of the file
    char first_nan[512];  // a sentence, or empty
    char broken_op[512];  // the same, for an op in which the device failed
    Fetcher fetcher;
    unsigned char letters[LINE_LETTERS + 1];
};

// ---- Fetching

// Each download waits for the device, so short runs come together with the gaps between them.
static void move_window(Fetcher *fetcher, const Written *written, int64_t first) {
    int64_t size = dtype_bytes(written->dtype);
    int64_t last = written_run(written, written->rows * written->columns - 1).first;
    int64_t count = smaller((last >= first ? last + 1 : written->span) - first, (int64_t)sizeof fetcher->window / size);
    fetcher->device->download(fetcher->device, fetcher->window, (char *)written->data + first * size, count * size,
                              fetcher->error);
    fetcher->in_window = (Interval){first, count};
}

// Puts the elements from `first` on in `stored`, and returns how many: LINE_ELEMENTS, or all that are left. A tensor's
// first call must be for element 0.
static int64_t fetch_line(Fetcher *fetcher, const Written *written, int64_t first) {
    int64_t size = dtype_bytes(written->dtype),
            count = smaller(LINE_ELEMENTS, written->rows * written->columns - first);
    Interval *held = &fetcher->in_window;
    held->count = first == 0 ? 0 : held->count;
    for (int64_t done = 0; done < count && !failed(fetcher->error);) {
        Interval run = written_run(written, first + done);
        if (run.first < held->first || run.first >= held->first + held->count)
            move_window(fetcher, written, run.first);
        int64_t taken = smaller(smaller(run.count, count - done), held->first + held->count - run.first);
        memcpy(fetcher->stored + done * size, fetcher->window + (run.first - held->first) * size,
               (size_t)(taken * size));
        done += taken;
    }
    return count;
}

// Until the end, `mean` and `rms` are sums.
static void add_values(Summary *total, const float *values, int64_t first, int64_t count) {
    static const double SIGNS[] = {1, -1};
    Summary summary = *total;
    for (int64_t i = 0; i < count; i++) {
        double value = isfinite(values[i]) ? values[i] : 0;
        uint64_t bits = scramble((uint64_t)(first + i));
        summary.not_finite += !isfinite(values[i]);
        summary.least = value < summary.least ? value : summary.least;
        summary.most = value > summary.most ? value : summary.most;
        summary.mean += value;
        summary.rms += value * value;
        total->sketch[bits % SKETCH_SIZE] += SIGNS[bits >> 63] * value;
    }
    memcpy(summary.sketch, total->sketch, sizeof summary.sketch);
    *total = summary;
}

// The digest is of the values as F32, so it does not tell a BF16 tensor from an F32 one with the same numbers.
Summary summarise(Fetcher *fetcher, const Written *written) {
    Summary summary = {.least = INFINITY, .most = -INFINITY};
    int64_t elements = written->rows * written->columns;
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool hashed = digest ? EVP_DigestInit_ex(digest, EVP_sha256(), NULL) : out_of_memory(fetcher->error);
    for (int64_t first = 0; first < elements && !failed(fetcher->error); first += LINE_ELEMENTS) {
        int64_t count = fetch_line(fetcher, written, first);
        widen_values(fetcher->values, fetcher->stored, written->dtype, count);
        hashed = hashed && EVP_DigestUpdate(digest, fetcher->values, (size_t)count * sizeof(float));
        add_values(&summary, fetcher->values, first, count);
    }
    unsigned char bytes[EVP_MAX_MD_SIZE] = {0};
    if (!hashed || !EVP_DigestFinal_ex(digest, bytes, NULL))
        fail(fetcher->error, "OpenSSL cannot compute SHA-256. Check its installation");
    EVP_MD_CTX_free(digest);
    for (size_t i = 0; i < OP_DIGEST_SIZE / 2; i++)
        snprintf(summary.digest + 2 * i, 3, "%02x", bytes[i]);
    summary.mean /= (double)elements;
    summary.rms = sqrt(summary.rms / (double)elements);
    return summary;
}

// ---- Lines

static void check_file(OpDump *dump) {
    if (ferror(dump->file))
        output_fail(&dump->output, &dump->unwritten);
}

// Frees the JSON.
static void put_line(OpDump *dump, cJSON *json) {
    char *text = json_print(json, false, &dump->unwritten);
    if (text)
        fprintf(dump->file, "%s\n", text);
    check_file(dump);
    cJSON_free(text);
    cJSON_Delete(json);
}

static void put_values(OpDump *dump, const Written *written) {
    Fetcher *fetcher = &dump->fetcher;
    for (int64_t first = 0; first < written->rows * written->columns && !failed(&dump->unwritten);) {
        int64_t count = fetch_line(fetcher, written, first);
        EVP_EncodeBlock(dump->letters, fetcher->stored, (int)(count * dtype_bytes(written->dtype)));
        fprintf(dump->file, "{\"base64\":\"%s\"}\n", dump->letters);
        check_file(dump);
        first += count;
    }
    if (failed(fetcher->error))
        fail(&dump->unwritten, "%s", fetcher->error->message);
}

// ---- The job

static void add_setting(cJSON *json, const char *name, const char *value, Error *error) {
    char start[1024];
    snprintf(start, sizeof start, "%s", value ? value : "");
    if (start[0])
        add_legibly(json, name, start, error);
}

static void add_chapters(cJSON *json, const char *name, const char *const *chapters, Error *error) {
    char list[512] = "";
    for (; chapters && *chapters; chapters++)
        APPEND(list, "%s%s", list[0] ? "," : "", *chapters);
    add_setting(json, name, list, error);
}

static void put_job(OpDump *dump, const Plan *plan) {
    const Ltx2Job *job = dump->job;
    Error *error = &dump->unwritten;
    Phrase chapter = phrase("%d", plan->chapter->number), seed = phrase("%" PRIu64, job->seed);
    Phrase size = phrase("%" PRId64 "x%" PRId64, job->width, job->height), frames = phrase("%" PRId64, job->num_frames);
    const char *const settings[][2] = {
        {"device", job->device},     {"kernels", job->kernels}, {"precision", job->precision},
        {"chapter", chapter.text},   {"model", job->model},     {"decoder", job->decoder},
        {"pipeline", job->pipeline}, {"size", size.text},       {"frames", job->num_frames ? frames.text : "predicted"},
        {"seed", seed.text},         {"prompt", job->prompt}};
    cJSON *line = cJSON_CreateObject();
    json_add_string(line, "format", OP_DUMP_FORMAT);
    json_add_number(line, "version", OP_DUMP_VERSION);
    cJSON *json = json_add_object(line, "job");
    for (int i = 0; i < COUNT(settings); i++)
        add_setting(json, settings[i][0], settings[i][1], error);
    add_chapters(json, "with", job->with, error);
    add_chapters(json, "without", job->without, error);
    put_line(dump, line);
}

// ---- An op

// Nine digits tell any two floats apart. cJSON would print seventeen, and take longer over them than the op did.
static void add_figure(cJSON *json, const char *name, double figure) {
    json_add(json, name, cJSON_CreateRaw(phrase("%.9g", figure).text));
}

static void add_tensor(cJSON *json, const Written *written, const Summary *summary, bool has_values) {
    json_add_string(json, "name", written->name);
    json_add_string(json, "dtype", DTYPE_NAMES[written->dtype]);
    if (written->packed)
        json_add_bool(json, "packed", true);
    json_add(json, "shape", cJSON_CreateDoubleArray((double[]){(double)written->rows, (double)written->columns}, 2));
    json_add_string(json, "digest", summary->digest);
    add_figure(json, "min", summary->least);
    add_figure(json, "max", summary->most);
    add_figure(json, "mean", summary->mean);
    add_figure(json, "rms", summary->rms);
    json_add_number(json, "not_finite", (double)summary->not_finite);
    cJSON *sketch = json_add_array(json, "sketch");
    for (int i = 0; i < SKETCH_SIZE; i++)
        add_figure(sketch, NULL, summary->sketch[i]);
    json_add_bool(json, "values", has_values);
}

static const char *first_weight(const Stream *stream, const Op *op) {
    const char *name = NULL;
    for (int i = 1; i < op_tensor_count(op->kind) && !name; i++)
        name = weight_name(stream, op->tensors[i]);
    return name;
}

// The first op that is not finite keeps its values too, and has as much room again as the others have together.
static bool keeps_values(OpDump *dump, const OpName *name, int64_t bytes, bool is_first_nan) {
    const char *pattern = dump->job->dump_ops_values ? dump->job->dump_ops_values : DEFAULT_PATTERN;
    if (!op_matches(pattern, dump->count, name->place, name->op))
        return is_first_nan && bytes <= dump->room;
    dump->wanted += bytes;
    return (is_first_nan ? bytes : dump->wanted) <= dump->room;
}

static void put_op(OpDump *dump, const OpName *name, const char *weight, const Written *written,
                   const Summary *summaries, int count) {
    int64_t bytes = 0;
    bool is_first_nan = false;
    for (int i = 0; i < count; i++) {
        bytes += letters_for(written[i].rows * written[i].columns, written[i].dtype);
        is_first_nan |= summaries[i].not_finite > 0 && !dump->first_nan[0];
    }
    if (is_first_nan)
        APPEND(dump->first_nan, " The first NaN or infinity came from op %" PRId64 ", %s in %s.", dump->count, name->op,
               name->place);
    bool has_values = keeps_values(dump, name, bytes, is_first_nan);

    cJSON *line = cJSON_CreateObject();
    json_add_number(line, "number", (double)dump->count++);
    json_add_string(line, "place", name->place);
    json_add_string(line, "op", name->op);
    if (weight)
        json_add_string(line, "weight", weight);
    cJSON *list = json_add_array(line, "wrote");
    for (int i = 0; i < count; i++)
        add_tensor(json_add_object(list, NULL), &written[i], &summaries[i], has_values);
    put_line(dump, line);
    for (int i = 0; i < count && has_values; i++)
        put_values(dump, &written[i]);
    fflush(dump->file); // so that a kernel which crashes the process leaves every op before it
    check_file(dump);
}

static void see(OpWatcher *watcher, const Stream *stream, const Op *op, const OpPlace *place) {
    OpDump *dump = (OpDump *)watcher;
    Device *device = dump->fetcher.device;
    OpName name = name_of_op(op, place);
    Written written[MAX_WRITTEN];
    Summary summaries[MAX_WRITTEN];
    int count = op_written(op, written);
    if (count == 0 && healthy(stream)) // so that a fault is laid at this op's door
        device->wait(device, stream->error);
    for (int i = 0; i < count; i++)
        summaries[i] = summarise(&dump->fetcher, &written[i]);
    if (healthy(stream))
        put_op(dump, &name, first_weight(stream, op), written, summaries, count);
    else
        APPEND(dump->broken_op, " That was in op %" PRId64 ", %s in %s.", dump->count, name.op, name.place);
    if (failed(&dump->unwritten))
        fail(stream->error, "%s", dump->unwritten.message);
}

// ---- Opening and closing

OpDump *op_dump_open(const Plan *plan, Error *error) {
    const Ltx2Job *job = &plan->job;
    OpDump *dump = job->dump_ops && !failed(error) ? allocate(error, sizeof *dump) : NULL;
    if (!dump)
        return NULL;
    dump->watcher.see = see;
    dump->job = job;
    dump->room = (job->dump_ops_megabytes ? job->dump_ops_megabytes : DEFAULT_MEGABYTES) * 1000000;
    dump->fetcher.device = plan->device; // past the stream and the trace, which would count the downloads
    dump->fetcher.error = error;
    output_begin(&dump->output, job->dump_ops, error);
    dump->file = output_open(&dump->output, error);
    if (dump->file)
        put_job(dump, plan);
    return dump;
}

OpWatcher *op_dump_watcher(OpDump *dump) {
    return dump ? &dump->watcher : NULL;
}

static void put_end(OpDump *dump, const Error *error) {
    cJSON *line = cJSON_CreateObject();
    json_add_number(line, "ops", (double)dump->count);
    json_add_bool(line, "finished", !failed(error));
    if (failed(error))
        add_legibly(line, "error", error->message, &dump->unwritten);
    put_line(dump, line);
}

static void keep_failed_run(OpDump *dump, Error *error) {
    OutputFile *output = &dump->output;
    Error *unwritten = &dump->unwritten;
    char *path = formatted(unwritten, "%s%s", output->path, output->is_stream ? "" : ".failed");
    if (!path || !output_check(path, unwritten)) {
        free(path);
        return;
    }
    free(output->path);
    output->path = formatted(unwritten, "%s", path);
    output_end(output, unwritten);
    if (!failed(unwritten))
        APPEND(error->message, " The ops up to there are in %s", path);
    free(path);
}

OutputFile op_dump_close(OpDump *dump, Error *error) {
    if (!dump)
        return (OutputFile){0};
    bool work_failed = error->status == STATUS_FAILED && dump->count > 0 && !failed(&dump->unwritten);
    if (work_failed)
        APPEND(error->message, ".%s%s", dump->broken_op, dump->first_nan);
    if (dump->file)
        put_end(dump, error);
    output_close(&dump->output, dump->file, &dump->unwritten);
    if (work_failed)
        keep_failed_run(dump, error);
    if (failed(&dump->unwritten))
        fail(error, "%s", dump->unwritten.message);
    if (!failed(error) && dump->first_nan[0])
        warn(dump->job, "the clip is finite, but not every op's result is.%s", dump->first_nan);
    if (!failed(error) && dump->wanted > dump->room && dump->job->dump_ops_values)
        warn(dump->job,
             "the ops of --dump-ops-values have %" PRId64 " MB of values, and only the first %" PRId64
             " MB were kept. Narrow the pattern, or raise --dump-ops-megabytes",
             divide_up(dump->wanted, 1000000), dump->room / 1000000);
    OutputFile output = dump->output;
    free(dump);
    return output;
}
