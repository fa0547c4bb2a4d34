#include "pipeline/folder.h"

#include <errno.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "pipeline/job.h"
#include "weights/gemma_folder.h"

enum { MAX_DEPTH = 4, MAX_ENTRIES = 100000 };

typedef struct {
    Checkpoint *file;
    dev_t device; // these two are of its first shard, if it is a Gemma folder
    ino_t inode;
    bool is_gemma_folder;
} Candidate;

struct Folder {
    const char *path;
    const Ltx2Job *job; // NULL if only a Gemma is looked for
    Candidate *each;
    int64_t count, capacity;
    Error damage, gemma_damage; // of the first file, and the first Gemma folder, that would not open
    Error other_format;         // of the first GGUF file
};

// ---- Listing

// Hugging Face's cache is full of links, and has a folder of them for each revision.
static bool is_new(const Folder *folder, Candidate candidate) {
    for (const Candidate *old = folder->each; old && old < folder->each + folder->count; old++)
        if (old->device == candidate.device && old->inode == candidate.inode &&
            old->is_gemma_folder == candidate.is_gemma_folder)
            return false;
    return true;
}

static void keep(Folder *folder, Candidate candidate, Error *error) {
    if (is_new(folder, candidate) && MAKE_ROOM(error, folder->each, folder->count, folder->capacity))
        folder->each[folder->count++] = candidate;
    else
        checkpoint_close(candidate.file);
}

static void consider_file(Folder *folder, const FTSENT *entry, Error *error) {
    const char *extension = strrchr(entry->fts_name, '.');
    if (extension && strcasecmp(extension, ".gguf") == 0)
        refuse(&folder->other_format, "%s is a GGUF file, which is not supported", entry->fts_path);
    if (!folder->job || !extension || strcasecmp(extension, ".safetensors") != 0)
        return;
    Error damage = {0};
    Checkpoint *file = checkpoint_open(entry->fts_path, &damage);
    if (file) {
        keep(folder, (Candidate){file, entry->fts_statp->st_dev, entry->fts_statp->st_ino, false}, error);
        return;
    }
    pass_on_failure(error, &damage); // or another file might be chosen in its place
    refuse(&folder->damage, "%s", damage.message);
    if (!failed(error))
        warn(folder->job, "skipped a file: %s", damage.message);
}

static void consider_gemma(Folder *folder, const char *path, Error *error) {
    if (!looks_like_gemma(path, error))
        return;
    Error damage = {0};
    struct stat shard = {0};
    Checkpoint *gemma = gemma_folder_open(path, &damage);
    if (!gemma) {
        pass_on_failure(error, &damage);
        refuse(&folder->gemma_damage, "%s", damage.message);
        return;
    }
    stat(gemma->members[1], &shard);
    keep(folder, (Candidate){gemma, shard.st_dev, shard.st_ino, .is_gemma_folder = true}, error);
}

static int by_name(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void scan(Folder *folder, Error *error) {
    FTS *walk = fts_open((char *[]){(char *)folder->path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    FTSENT *entry;
    for (int64_t seen = 0; walk && !failed(error) && (entry = fts_read(walk)); seen++) {
        bool hidden = entry->fts_level > 0 && entry->fts_name[0] == '.'; // download caches, and macOS's "._" files
        if (seen > MAX_ENTRIES)
            refuse(error, "%s holds more than %d files. Name the folder that has the model alone", folder->path,
                   MAX_ENTRIES);
        else if ((entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR) && entry->fts_errno == ENOMEM)
            out_of_memory(error);
        else if (entry->fts_info == FTS_D && (hidden || entry->fts_level == MAX_DEPTH))
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_D)
            consider_gemma(folder, entry->fts_path, error);
        else if (!hidden && (entry->fts_info == FTS_F || entry->fts_info == FTS_SLNONE))
            consider_file(folder, entry, error);
    }
    blame_memory_first(error); // fts_read() clears errno at a true end
    if (walk)
        fts_close(walk);
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static Folder *list(const char *path, const Ltx2Job *job, Error *error) {
    Folder *folder = failed(error) ? NULL : allocate(error, sizeof *folder);
    if (folder) {
        *folder = (Folder){.path = path, .job = job};
        scan(folder, error);
    }
    return folder;
}

const char *pocket_folder(Error *error) {
    if (!is_folder(ltx2_pocket_folder))
        refuse(error,
               "the pocket model is no longer in %s. If it was moved, run make or make install again, or name its "
               "folder with --model",
               ltx2_pocket_folder);
    return ltx2_pocket_folder;
}

Folder *folder_open(const Ltx2Job *job, Error *error) {
    if (!is_folder(job->model))
        refuse(error,
               "--model %s is not a folder. Name a folder of the released files, pocket, synthetic:22b or "
               "synthetic:narrow. A single file of LTX-2.0 or 2.3 takes --checkpoint-path",
               job->model);
    return list(job->model, job, error);
}

void folder_close(Folder *folder) {
    if (!folder)
        return;
    for (int64_t i = 0; i < folder->count; i++)
        checkpoint_close(folder->each[i].file);
    free(folder->each);
    free(folder);
}

static Checkpoint *take(Candidate *candidate) {
    Checkpoint *file = candidate->file;
    candidate->file = NULL;
    return file;
}

// ---- Choosing

static const Checkpoint *first_mismatch(const Checkpoint *file, const Parts *parts) {
    for (CheckpointKind part = 0; part < PARTS; part++)
        if (parts->of[part] && why_mismatched(parts->of[part], file))
            return parts->of[part];
    return NULL;
}

static bool can_be(const Checkpoint *file, CheckpointKind part) {
    return file && (part == PART_TRANSFORMER ? holds_part(file, part) : file->kind == part);
}

// 0 if the file cannot be this part. Otherwise the weightiest reason comes first. A transformer that does not go with
// the parts that flags name is still taken, so that the message is about those two.
static int preference(const Checkpoint *file, CheckpointKind part, const Parts *parts, const Ltx2Job *job) {
    if (!can_be(file, part) || why_unsupported(file) || (part == KIND_LORA && !name_holds(file, "distilled")) ||
        (part != PART_TRANSFORMER && why_mismatched(parts->of[PART_TRANSFORMER], file)) ||
        (part == PART_VIDEO_VAE && file->diffusion_decoder != wants_diffusion_decoder(job)))
        return 0;
    const char *wanted = wants_distilled_weights(job) ? "distilled" : "-dev";
    const char *unwanted = wants_distilled_weights(job) ? "-dev" : "distilled";
    bool has_wanted_type = is_int8_file(file) == (parts->int8_files == INT8_FILES_FIRST);
    const bool reasons[] = {!first_mismatch(file, parts), !is_older_than(file, "2.5"), !is_older_than(file, "2.3"),
                            name_holds(file, wanted),     !name_holds(file, unwanted), has_wanted_type,
                            !file->quantization,          name_holds(file, "ltx-2")};
    int sum = 1;
    for (size_t i = 0; i < sizeof reasons / sizeof *reasons; i++)
        sum = 2 * sum + reasons[i];
    return sum;
}

// Says why a file that might be taken for the part is not it.
static void refuse_near_miss(const Folder *folder, const Checkpoint *file, CheckpointKind part, const Parts *parts,
                             Error *error) {
    const Checkpoint *other = first_mismatch(file, parts);
    if (other)
        refuse(error,
               "--model %s has no %s that will do, since these files %s: %s is %s, and %s is %s. Download the right "
               "one into that folder, or name it with %s",
               folder->path, kind_name(part), why_mismatched(other, file), other->path, describe(other).text,
               file->path, describe(file).text, parts->flags[part]);
    if (why_unsupported(file))
        refuse(error, "--model %s has no %s that will do: %s is %s, and %s", folder->path, kind_name(part), file->path,
               describe(file).text, why_unsupported(file));
    refuse(error, "--model %s has only the other video VAE, %s. Add --decoder %s", folder->path, file->path,
           file->diffusion_decoder ? "diffusion" : "conv");
}

static void refuse_missing(const Folder *folder, CheckpointKind part, const Parts *parts, Error *error) {
    const Error *damage =
        part == PART_TEXT_ENCODER && failed(&folder->gemma_damage) ? &folder->gemma_damage : &folder->damage;
    if (failed(damage))
        refuse(error, "--model %s has no whole %s: %s", folder->path, kind_name(part), damage->message);
    for (int64_t i = 0; i < folder->count; i++) {
        const Checkpoint *file = folder->each[i].file;
        bool is_shard = file && file->kind == PART_TEXT_ENCODER && !file->gemma && name_holds(file, "model");
        if (can_be(file, part) && !is_shard)
            refuse_near_miss(folder, file, part, parts, error);
    }
    for (int64_t i = 0; i < folder->count && part == PART_UPSCALER; i++)
        if (can_be(folder->each[i].file, KIND_OTHER_UPSCALER))
            refuse_near_miss(folder, folder->each[i].file, part, parts, error);
    refuse(error, "--model %s has no %s. Download it into that folder, or name it with %s%s%s", folder->path,
           kind_name(part), parts->flags[part], failed(&folder->other_format) ? ". " : "",
           folder->other_format.message);
}

Checkpoint *take_from_folder(Folder *folder, CheckpointKind part, const Parts *parts, Error *error) {
    Candidate *best = NULL;
    int best_preference = 0, ties = 0;
    char names[1536] = "";
    for (int64_t i = 0; i < folder->count; i++) {
        int own = preference(folder->each[i].file, part, parts, folder->job);
        if (own == 0 || own < best_preference)
            continue;
        ties = own > best_preference ? 0 : ties + 1;
        size_t used = ties ? strlen(names) : 0;
        snprintf(names + used, sizeof names - used, "%s%s", ties ? ", " : "", folder->each[i].file->path);
        best = &folder->each[i];
        best_preference = own;
    }
    if (ties > 0)
        refuse(error, "--model %s has more than one %s: %s. Choose with %s", folder->path, kind_name(part), names,
               flag_for(best->file));
    if (!best && part != PART_DURATION_HEAD && part != KIND_LORA)
        refuse_missing(folder, part, parts, error);
    return best ? take(best) : NULL;
}

// ---- A Gemma by itself

static Checkpoint *take_only_gemma(Folder *folder, Error *error) {
    char names[1536] = "";
    for (int64_t i = 0; i < folder->count; i++)
        APPEND(names, "%s%s", i ? ", " : "", folder->each[i].file->path);
    if (folder->count > 1)
        refuse(error, "%s holds more than one Gemma: %s. Name one of those folders", folder->path, names);
    if (folder->count > 0)
        return failed(error) ? NULL : take(folder->each);
    if (failed(&folder->gemma_damage))
        refuse(error, "%s", folder->gemma_damage.message);
    if (failed(&folder->other_format))
        refuse(error, "%s. Download the Gemma 3 whose name ends in -unquantized", folder->other_format.message);
    return gemma_folder_open(folder->path, error); // which says what it lacks
}

Checkpoint *open_file_or_gemma(const char *path, Error *error) {
    if (!is_folder(path))
        return checkpoint_open(path, error);
    if (looks_like_gemma(path, error))
        return gemma_folder_open(path, error);
    Folder *folder = list(path, NULL, error);
    Checkpoint *gemma = failed(error) ? NULL : take_only_gemma(folder, error);
    folder_close(folder);
    return gemma;
}
