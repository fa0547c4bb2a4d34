#include "bench/reproduce/evidence.h"

#include <sys/stat.h>

#include "runtime/text.h"
#include "setup/folder.h"
#include "setup/job.h"

#define SEE_THE_LIST "docs/checkpoints.md lists the files that each job needs"

static const char *const MODEL_VERSIONS[WRITE_UPS] = {"2.0", "2.5"};

// A folder gives its newest transformer, unless an older one goes better with the parts so far. So it is shown a part
// that has nothing but the version. NULL if it has none of that version.
static char *find_transformer(Ltx2Job job, WriteUp write_up, Error *error) {
    struct stat status;
    if (stat(job.model, &status) != 0 || !S_ISDIR(status.st_mode))
        refuse(error, "%s is not a folder. Name one that holds the released files, or none for synthetic weights",
               job.model);
    Checkpoint sample = {.kind = PART_AUDIO_VAE};
    snprintf(sample.version, sizeof sample.version, "%s", MODEL_VERSIONS[write_up]);
    Parts parts = {.of[PART_AUDIO_VAE] = &sample};

    Error lack = {0};
    Folder *folder = folder_open(&job, error);
    Checkpoint *file = failed(error) ? NULL : take_from_folder(folder, PART_TRANSFORMER, &parts, &lack);
    bool is_right = file && strcmp(file->version, sample.version) == 0;
    if (is_right && failed(&lack)) // it is damaged, or one of two
        refuse(error, "%s", lack.message);
    char *path = is_right ? formatted(error, "%s", file->path) : NULL;
    checkpoint_close(file);
    folder_close(folder);
    return path;
}

void choose_weights(Folders folders, Jobs *jobs, char *paths[WRITE_UPS], Error *error) {
    bool either_is_used = false;
    for (WriteUp write_up = 0; write_up < WRITE_UPS && !failed(error); write_up++) {
        Ltx2Job job = jobs->of[write_up];
        job.model = folders.of[write_up] ? folders.of[write_up] : folders.either;
        job.transformer_path = paths[write_up] = job.model ? find_transformer(job, write_up, error) : NULL;
        if (job.transformer_path)
            jobs->of[write_up] = job;
        else if (folders.of[write_up])
            refuse(error, "%s has no transformer of LTX-%s, which job %c runs. " SEE_THE_LIST, job.model,
                   MODEL_VERSIONS[write_up], letter_of(write_up));
        either_is_used |= job.transformer_path && !folders.of[write_up];
    }
    if (folders.either && !either_is_used)
        refuse(error, "%s has no transformer for a job that needs one: A runs LTX-2.0, and B LTX-2.5. " SEE_THE_LIST,
               folders.either);
    for (WriteUp write_up = 0; write_up < WRITE_UPS && !failed(error); write_up++)
        if (!paths[write_up] && paths[WRITE_UPS - 1 - write_up])
            warn(&jobs->of[write_up], "job %c has synthetic weights, since no folder holds LTX-%s. MODEL_%c names one",
                 letter_of(write_up), MODEL_VERSIONS[write_up], letter_of(write_up));
}

bool open_plan_with_weights(Plan *plan, Ltx2Job job, Error *error) {
    if (!open_shared_plan(plan, job, error) && job.transformer_path && plan->device)
        APPEND(error->message, ". " SEE_THE_LIST);
    for (CheckpointKind part = 0; part < PARTS; part++) {
        const Checkpoint *file = plan->parts.of[part];
        if (file && file->quantization)
            refuse(error, "%s is %s, and the stock pipelines ran in bf16. " SEE_THE_LIST, file->path,
                   describe(file).text);
    }
    return !failed(error);
}
