#include "bench/instruments/op_dump.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "bench/instruments/op_fetch.h"
#include "bench/instruments/op_pattern.h"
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

// ---- Lines

static void check_file(OpDump *dump) {
    if (ferror(dump->file))
        output_fail(&dump->output, &dump->unwritten);
}

// Frees the JSON. It is `whole` if all its members could be added.
static void put_line(OpDump *dump, cJSON *json, bool whole) {
    char *text = whole ? cJSON_PrintUnformatted(json) : NULL;
    if (text)
        fprintf(dump->file, "%s\n", text);
    else
        out_of_memory(&dump->unwritten);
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
    char chapter[16], seed[32], size[64], frames[32];
    snprintf(chapter, sizeof chapter, "%d", plan->chapter->number);
    snprintf(seed, sizeof seed, "%" PRIu64, job->seed);
    snprintf(size, sizeof size, "%" PRId64 "x%" PRId64, job->width, job->height);
    snprintf(frames, sizeof frames, "%" PRId64, job->num_frames);
    const char *const settings[][2] = {{"device", job->device},
                                       {"kernels", job->kernels},
                                       {"precision", job->precision},
                                       {"chapter", chapter},
                                       {"model", job->model},
                                       {"decoder", job->decoder},
                                       {"pipeline", job->pipeline},
                                       {"size", size},
                                       {"frames", job->num_frames ? frames : "predicted"},
                                       {"seed", seed},
                                       {"prompt", job->prompt}};
    cJSON *line = cJSON_CreateObject();
    bool whole = cJSON_AddStringToObject(line, "format", OP_DUMP_FORMAT) &&
                 cJSON_AddNumberToObject(line, "version", OP_DUMP_VERSION);
    cJSON *json = cJSON_AddObjectToObject(line, "job");
    for (int i = 0; i < COUNT(settings); i++)
        add_setting(json, settings[i][0], settings[i][1], error);
    add_chapters(json, "with", job->with, error);
    add_chapters(json, "without", job->without, error);
    put_line(dump, line, whole && json);
}

// ---- An op

// Takes the item, which may be NULL. `name` is NULL for a list.
static bool attach(cJSON *json, const char *name, cJSON *item) {
    bool attached = name ? cJSON_AddItemToObjectCS(json, name, item) : cJSON_AddItemToArray(json, item);
    if (!attached)
        cJSON_Delete(item);
    return attached;
}

// Nine digits tell any two floats apart. cJSON would print seventeen, and take longer over them than the op did.
static bool add_figure(cJSON *json, const char *name, double figure) {
    char text[32];
    snprintf(text, sizeof text, "%.9g", figure);
    char *comma = strchr(text, ','); // a caller's locale may have one
    if (comma)
        *comma = '.';
    return attach(json, name, cJSON_CreateRaw(text));
}

static bool add_summary(cJSON *json, const Summary *summary) {
    bool whole = cJSON_AddStringToObject(json, "digest", summary->digest) && add_figure(json, "min", summary->least) &&
                 add_figure(json, "max", summary->most) && add_figure(json, "mean", summary->mean) &&
                 add_figure(json, "rms", summary->rms) &&
                 cJSON_AddNumberToObject(json, "not_finite", (double)summary->not_finite);
    cJSON *sketch = cJSON_AddArrayToObject(json, "sketch");
    for (int i = 0; i < SKETCH_SIZE; i++)
        whole = whole && add_figure(sketch, NULL, summary->sketch[i]);
    return whole;
}

static bool add_tensor(cJSON *list, const Written *written, const Summary *summary, bool has_values) {
    cJSON *json = cJSON_CreateObject();
    double shape[] = {(double)written->rows, (double)written->columns};
    return attach(list, NULL, json) && cJSON_AddStringToObject(json, "name", written->name) &&
           cJSON_AddStringToObject(json, "dtype", DTYPE_NAMES[written->dtype]) &&
           (!written->packed || cJSON_AddTrueToObject(json, "packed")) &&
           attach(json, "shape", cJSON_CreateDoubleArray(shape, COUNT(shape))) && add_summary(json, summary) &&
           cJSON_AddBoolToObject(json, "values", has_values);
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
    bool whole = cJSON_AddNumberToObject(line, "number", (double)dump->count++) &&
                 cJSON_AddStringToObject(line, "place", name->place) && cJSON_AddStringToObject(line, "op", name->op) &&
                 (!weight || cJSON_AddStringToObject(line, "weight", weight));
    cJSON *list = cJSON_AddArrayToObject(line, "wrote");
    for (int i = 0; i < count; i++)
        whole = whole && add_tensor(list, &written[i], &summaries[i], has_values);
    put_line(dump, line, whole && list);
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
    dump->fetcher.digest = EVP_MD_CTX_new();
    if (!dump->fetcher.digest)
        out_of_memory(error);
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
    bool whole = cJSON_AddNumberToObject(line, "ops", (double)dump->count) &&
                 cJSON_AddBoolToObject(line, "finished", !failed(error));
    if (failed(error))
        add_legibly(line, "error", error->message, &dump->unwritten);
    put_line(dump, line, whole);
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
    EVP_MD_CTX_free(dump->fetcher.digest);
    free(dump);
    return output;
}
