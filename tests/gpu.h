// Tests of the CUDA device run twice: on the emulator, and on a real card if there is one.
#pragma once

#include "devices/cuda/cuda.h"

#include "ops.h"

typedef struct {
    int capability; // 0 if there is none
    Narrowest narrowest;
} InstalledCard;

InstalledCard installed_card(void);

// For .unless: NULL if there is a card. LTX2_REQUIRE_GPU=1 turns the skips into failures.
const char *missing_gpu(void);
const char *missing_hopper(void);

// Likewise. Whole clips on the emulator take minutes, so CI runs them in only one of its three builds.
const char *missing_time_for_emulated_clips(void);

Rig emu_rig(EmuOptions options);
Rig cuda_rig(void);
