#include "chapters/13-sparse-attention/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/transformer.h"
#include "runtime/json.h"
#include "weights/config.h"
#include "weights/text_file.h"

_Static_assert((int)LTX2_MAX_LAYERS == (int)MAX_TRANSFORMER_LAYERS, "a calibration ranks every layer");

#define DEFAULT_KEEP 0.25
enum { MAX_CALIBRATION_MIB = 8 }; // it holds a prompt, of up to 1 MiB before escaping

int default_dense_count(int layers) {
    return (int)divide_up(7 * (int64_t)layers, 48);
}

// ---- Lists of layers

void spell_dense_layers(const Sparsity *sparsity, char text[LTX2_LAYER_LIST_SIZE]) {
    const bool *dense = sparsity->dense;
    size_t used = 0;
    snprintf(text, LTX2_LAYER_LIST_SIZE, "none");
    for (int layer = 0; layer < sparsity->layers; layer++) {
        bool begins = layer == 0 || !dense[layer - 1], ends = layer == sparsity->layers - 1 || !dense[layer + 1];
        const char *separator = !begins ? "-" : used ? "," : "";
        if (dense[layer] && (begins || ends))
            used += (size_t)snprintf(text + used, LTX2_LAYER_LIST_SIZE - used, "%s%d", separator, layer);
    }
}

// Moves past a number and the spaces round it. -1 if there is none.
static long read_layer(const char **text) {
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return -1;
    long layer = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return layer;
}

static void read_dense_layers(Sparsity *sparsity, const char *list, const char *source, Error *error) {
    for (const char *at = list; strcmp(list, "none") != 0; at++) {
        long first = read_layer(&at), last = first;
        if (*at == '-') {
            at++;
            last = read_layer(&at);
        }
        if (first < 0 || last < first || (*at && *at != ','))
            refuse(error, "%s: '%.200s' is not a list of layers. Write it as 0-3,45-47, or none", source, list);
        else if (last >= sparsity->layers)
            refuse(error, "%s: there is no layer %ld. Choose among this transformer's 0 to %d", source, last,
                   sparsity->layers - 1);
        for (long layer = first; layer <= last && !failed(error); layer++)
            sparsity->dense[layer] = true;
        if (!*at || failed(error))
            return;
    }
}

// A guess, and no measurement: an error in the first layers passes through all the rest, and one in the last goes
// straight to the output.
static void guess_dense_layers(Sparsity *sparsity) {
    int count = default_dense_count(sparsity->layers);
    for (int i = 0; i < count; i++)
        sparsity->dense[i % 2 ? sparsity->layers - 1 - i / 2 : i / 2] = true;
}

// ---- A calibration

static void read_calibration(Sparsity *sparsity, const Ltx2Job *job, const Checkpoint *transformer, Error *error) {
    const char *path = job->calibration;
    Error why_not = {0};
    cJSON *json = read_json_file(path, MAX_CALIBRATION_MIB, &why_not);
    pass_on_failure(error, &why_not);
    if (failed(&why_not))
        refuse(error, "--calibration takes the --report of 'ltx2 calibrate', and %s", why_not.message);
    double layers = cJSON_GetNumberValue(json_at(json, "layers"));
    double keep = cJSON_GetNumberValue(json_at(json, "sparse_keep"));
    const char *list = cJSON_GetStringValue(json_at(json, "dense_layers"));
    const char *name = cJSON_GetStringValue(json_at(json, "transformer"));
    if (!list || !(layers >= 1) || !(keep > 0 && keep <= 1))
        refuse(error,
               "--calibration %s is not JSON in UTF-8 with \"layers\", \"dense_layers\" and a \"sparse_keep\" of up to "
               "1. Name the --report of 'ltx2 calibrate'",
               path);
    else if (layers != sparsity->layers)
        refuse(error, "--calibration %s is of a transformer with %g layers, and this one has %d. Calibrate this one",
               path, layers, sparsity->layers);
    else
        read_dense_layers(sparsity, list, path, error);
    if (!failed(error) && name && strcmp(name, basename(transformer->path)) != 0)
        warn(job, "--calibration %s was measured on %.200s, and this is %s. Other weights may rank otherwise", path,
             name, basename(transformer->path));
    sparsity->keep = job->sparse_keep != 0 ? job->sparse_keep : keep;
    cJSON_Delete(json);
}

// ---- The flags

const Flag SPARSE_FLAGS[] = {
    {"--sparse-keep", "SHARE", AS_SHARE, JOB(sparse_keep),
     "of the blocks that sparse attention may skip; default 0.25"},
    {"--dense-layers", "LIST", AS_TEXT, JOB(dense_layers),
     "as 0-3,45-47, or none; default a guess: 7 in 48, from both ends"},
    {"--calibration", "FILE", AS_INPUT, JOB(calibration), "take both from the --report of 'ltx2 calibrate'"},
    {0}};

void *check_sparsity(const Plan *plan, bool on, Error *error) {
    const Ltx2Job *job = &plan->job;
    const Checkpoint *transformer = plan->parts.of[PART_TRANSFORMER];
    Sparsity *sparsity = allocate(error, sizeof *sparsity);
    if (!sparsity)
        return NULL;
    *sparsity =
        (Sparsity){job->sparse_keep != 0 ? job->sparse_keep : DEFAULT_KEEP, .layers = layer_count(transformer, error)};
    if (!(sparsity->keep > 0 && sparsity->keep <= 1))
        refuse(error, "--sparse-keep %g is out of range. Use a share above 0 and up to 1, such as 0.25",
               sparsity->keep);
    else if (job->dense_layers && job->calibration)
        refuse(error, "--dense-layers and --calibration both name the dense layers. Drop one");
    else if (job->calibration)
        read_calibration(sparsity, job, transformer, error);
    else if (job->dense_layers)
        read_dense_layers(sparsity, job->dense_layers, "--dense-layers", error);
    else
        guess_dense_layers(sparsity);
    const char *flag = job->calibration ? "--calibration" : job->dense_layers ? "--dense-layers" : "--sparse-keep";
    if ((job->calibration || job->dense_layers || job->sparse_keep != 0) && !on && !failed(error))
        warn(job, "%s has no effect without --with sparse-attention", flag);
    return sparsity;
}
