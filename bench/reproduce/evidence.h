// What our side of each claim is worked out from: counts, computed clips and timed runs.
#pragma once

#include "bench/reproduce/jobs.h"
#include "pipelines/run.h"

// ---- times.c: the times that the claims speak of. A run on a card and the roofline model fill in the same ones

typedef enum {
    WARM_SECONDS, // all but the loading of weights
    LOAD_SECONDS,
    FIRST_STEP_SECONDS,
    TRANSFORMER_SECONDS,
    DECODE_SECONDS, // with the encoding
    DECODE_SHARE,
    FIRST_ATTENTION_SECONDS, // these two need each kernel's time
    SMALL_KERNEL_SHARE,
    WATT_HOURS,
    MEASURES
} Measure;

typedef struct {
    double of[MEASURES]; // 0 where it is not known
} Times;

typedef struct {
    double first_attention, decoder, small_in_decoder;
} KernelTimes;

void charge_kernel(KernelTimes *times, Stage stage, OpKind kind, double seconds);
KernelTimes kernel_times_in(const Trace *trace);

Times times_from(const double seconds[STAGES], int64_t first_steps, KernelTimes kernels, double watt_hours);

const char *measure_name(Measure measure); // as in JSON

// ---- counts.c: what the jobs count at their full size on the dry device, and the least time that they could take

typedef struct {
    Ltx2Counters totals;
    Counters stages[STAGES];
    Times floor; // on the write-up's hardware

    // What the counters do not have, and is read off the ops.
    int64_t loop_uploads[2];      // in each stage's denoising loop
    int64_t guide_keys, all_keys; // of the attention that weights a guide
    int64_t frame_tokens[2];      // in one latent frame of each stage
    AttentionOp largest_attention;
    Tensor largest_pixels;      // the queries of the decoder's attention, which are as large as its residual stream
    SparseAttentionOp sparsest; // the last, which is of stage 2
} Tally;

// A tiling of the decoder, against decoding in one piece.
typedef struct {
    double work;
    bool diffusion_refuses; // so it is of the convolutional decoder
} TileCost;

typedef struct {
    Phrase jobs[WRITE_UPS];
    Tally of[VERSIONS];
    Tally two_blocks; // A_MASK, with a model of that depth
    Tally untiled;    // B_STOCK, decoded in one piece
    Tally to_nvenc;   // B_REBUILT, with that encoder
    TileCost template_tiles, wide_overlaps;
} Counts;

void count_jobs(Counts *counts, const Jobs *jobs, Error *error);

// ---- trials.c: equal bytes and distances, which need real numbers and no clock, from the pocket model on the CPU

enum { GUIDANCE_MODES = 6, LOSSY_TRIALS = 3 };

typedef struct {
    bool were_run;

    // Write-up A. Each is whether the bytes were equal.
    bool three_versions, modes[GUIDANCE_MODES], either_sigma, either_mask;

    // Write-up B, in decibels.
    bool lossless;
    double from_f32_before, from_f32_after; // of the decoder alone, in chapters 8 and 9
    double lossy[LOSSY_TRIALS];             // chapters 10 to 12, each against the one before
} Trials;

const char *guidance_mode_name(int mode);

// `base` gives the threads and the callback for progress.
Trials run_trials(const Ltx2Job *base, Error *error);

// ---- timings.c: the jobs on a device that computes, warm, in interleaved rounds, with the board's energy

typedef struct {
    Times rounds[LTX2_MAX_ROUNDS];
    int count;
    Phrase digests;          // of its clip, if it is to equal its job's first; UNSTEADY if two runs differed
    Phrase no_fp4, no_nvenc; // why it ran without them, or empty
    Phrase why_not;          // it cannot run here, or empty
    bool loses_device;       // it failed, and so would all that the process ran after it
} Runs;

#define UNSTEADY "its runs differed"

typedef struct {
    const char *device; // NULL if nothing is timed
    bool is_rehearsal;  // small jobs, whose times say nothing of the write-ups'
    Board board;
    Phrase jobs[WRITE_UPS];
    char setups[WRITE_UPS][LTX2_DIGEST_SIZE]; // a digest of all that the times depend on
    Runs of[VERSIONS];
    bool has_failure; // a run went wrong, which is more than not fitting
} Timings;

typedef struct {
    Jobs jobs;
    int rounds;
    const char *progress; // the file that finished rounds are kept in
    bool starts_afresh;
    const Counts *counts;
    FILE *log;
} Session;

// Quick: finds which versions fit, takes up the saved rounds, and says how long the rest will take.
void prepare_timings(Timings *timings, const Session *session, Error *error);
void run_timings(Timings *timings, const Session *session, Error *error);

typedef enum { BYTES_NOT_COMPARED, BYTES_EQUAL, BYTES_DIFFER } Equality;

// Whether every run of a version made the clip of its job's first version.
Equality equality_of(const Timings *timings, Version version);

// ---- progress.c

void add_text(cJSON *object, const char *name, const char *text); // null if it is empty
cJSON *timings_as_json(const Timings *timings);
void save_progress(const Timings *timings, const char *path, Error *error);
void note_setup(Timings *timings, WriteUp write_up, const Plan *plan);
void load_progress(Timings *timings, WriteUp write_up, const Session *session, Error *error);
