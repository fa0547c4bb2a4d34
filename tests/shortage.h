// Runs the program short of memory or of disk, in a folder that holds the outputs of an earlier run.
#pragma once

#include <sys/resource.h>

#include "program.h"

// For .unless:
#if defined(__SANITIZE_ADDRESS__) || !defined(__GLIBC__)
#define MISSING_OWN_ALLOCATOR "glibc's allocator and an ordinary address space, which the sanitizers replace"
#else
#define MISSING_OWN_ALLOCATOR NULL
#endif

// A job that is as quick as any that computes.
#define SHORT_JOB                                                                                                      \
    "--model synthetic:19b-tiny --prompt fox --width 64 --height 64 --num-frames 1 --device cpu --threads 1"

#define CALIBRATION                                                                                                    \
    "calibrate " SHORT_JOB " --pipeline one-stage --num-inference-steps 2 --height 256 --width 256 --num-frames 33"

#if HAVE_FFMPEG
#define MP4_IF_POSSIBLE " --output-path out/clip.mp4"
#else
#define MP4_IF_POSSIBLE ""
#endif

typedef struct {
    const char *setting; // for tests/shortage/shortage.c, or NULL to run without it
    bool has_limit;
    int resource;
    rlim_t limit;
} Shortage;

// Makes the scratch folder current, and puts two small runs there for compare: the dump `a` and the folder `b`.
void enter_scratch(void);

// The command follows the program's name in a shell, and writes into the folder `out`.
Outcome run_short(Shortage shortage, const char *command);

// Of the names and contents of all that is in `out`. Digits may be left out, since times differ from run to run.
uint64_t hash_outputs(bool with_digits);
void age_outputs(void); // gives each file other contents, so that one that is replaced shows
