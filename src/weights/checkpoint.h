// A checkpoint: named weights and the settings that describe them, from a file, a folder or a seed.
#pragma once

#include "weights/companions.h"
#include "weights/file_names.h"

// The parts come first, in the order of their flags.
typedef enum {
    PART_TRANSFORMER,
    PART_TEXT_ENCODER,
    PART_VIDEO_VAE,
    PART_AUDIO_VAE,
    PART_UPSCALER,
    PART_DURATION_HEAD,
    PARTS,
    KIND_ALL_IN_ONE = PARTS, // LTX-2.0 and 2.3: the transformer, both VAEs and the text projection
    KIND_OTHER_UPSCALER,
    KIND_LORA,
    KIND_UNKNOWN,
    KINDS,
} CheckpointKind;

typedef struct Synthetic Synthetic;
typedef struct Format Format;

typedef struct {
    char *path;
    Safetensors file;     // empty if the weights are synthetic
    Synthetic *synthetic; // NULL if they are stored
    cJSON *metadata;      // the header's metadata, with the strings that hold JSON decoded

    // Of a Gemma folder only: the paths of the files that were read, and the text of the tokenizer.
    char **members;
    int member_count;
    char *tokenizer;
    int64_t tokenizer_bytes;

    CheckpointKind kind;
    char version[16];           // "2.0", "2.3" or "2.5", "0.9" for LTX-Video, or empty where nothing tells
    const Format *quantization; // of its large weights; NULL if they are BF16 or F32
    bool diffusion_decoder;
    int gemma; // of a text encoder: 3 or 4, or 0 if it has no settings
    Unapplied unapplied;
    int sharers; // so many more calls of checkpoint_close leave it open
} Checkpoint;

// NULL with the error set.
Checkpoint *checkpoint_open(const char *path, Error *error);

// What can still be told of a file that would not open: from its header if that has arrived, or else from its name. It
// is only to be looked at, never loaded. NULL if memory ran out.
Checkpoint *checkpoint_remains(const char *path, Error *error);

void checkpoint_close(Checkpoint *checkpoint);

cJSON *metadata_as_strings(const cJSON *metadata, Error *error); // as a header holds it

void identify(Checkpoint *checkpoint); // fills in the fields from `kind` on

// Whether its version is older than, say, "2.5". One that nothing tells counts as the newest.
bool is_older_than(const Checkpoint *checkpoint, const char *version);

bool is_ltx_video(const Checkpoint *checkpoint); // the model before LTX-2, whose files look much like ours

bool holds_part(const Checkpoint *checkpoint, CheckpointKind part); // it is that part, or an all-in-one that has it

const char *kind_name(CheckpointKind kind); // "video VAE"

typedef struct {
    char text[96];
} Description;
Description describe(const Checkpoint *checkpoint); // "an LTX-2.5 INT8 transformer"

// Two checkpoints have the same identity if they are the same files, unchanged, or the same synthetic part.
uint64_t identity_of(const Checkpoint *checkpoint);

// Why this build cannot run the checkpoint, or NULL if it can.
const char *why_unsupported(const Checkpoint *checkpoint);

// The same, with the tensor that is at fault if there is one.
typedef struct {
    char text[640];
} Objection;
Objection objection_to(const Checkpoint *checkpoint);

bool has_tensor(const Checkpoint *checkpoint, const char *part_of_name);
bool name_holds(const Checkpoint *checkpoint, const char *text); // the file's own, without its folder
