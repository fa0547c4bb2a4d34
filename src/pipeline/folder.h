// Chooses a model's parts from a folder of released files. Headers say what each file is; names decide only between
// files whose headers are alike.
#pragma once

#include "pipeline/parts.h"

typedef struct Folder Folder;

const char *pocket_folder(Error *error); // refused if it is not where the build was told

// Lists what is under job->model. Close it even if this fails.
Folder *folder_open(const Ltx2Job *job, Error *error);
void folder_close(Folder *folder);

// Takes out the file that goes best with the parts so far. NULL with the error set, except that a folder need have no
// duration head or distilled LoRA, which is what KIND_LORA asks for.
Checkpoint *take_from_folder(Folder *folder, CheckpointKind part, const Parts *parts, Error *error);

// Opens a checkpoint's file, or the one Gemma in or below a folder. NULL with the error set.
Checkpoint *open_file_or_gemma(const char *path, Error *error);
