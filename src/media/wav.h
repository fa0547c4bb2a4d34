// Sound as a 16-bit stereo WAV, every sample kept, at its own rate.
#pragma once

#include "media/clip.h"
#include "media/output_file.h"

static inline int64_t wav_bytes(int64_t samples) {
    return 44 + 4 * samples; // a header, and two channels of 16 bits
}

void wav_write(const OutputFile *file, const Sound *sound, Error *error);
