// Opens a run by what is in it, whatever its name, and refuses values that no figure could be made of.
#include "bench/compare/footage.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "ltx2.h"
#include "runtime/numbers.h"

#define NAME_A_RUN "Name the file of --dump or --output-path, or the folder of --frames-dir"

static void open_file(Footage *footage, Error *error) {
    char head[32] = {0};
    FILE *file = fopen(footage->name, "rb");
    if (!file)
        blame_memory_first(error);
    if (!file)
        refuse(error, "cannot read %s: %s. Check the path", footage->name, strerror(errno));
    else if (fread(head, 1, sizeof head - 1, file) == 0)
        refuse(error, "%s is empty. Copy it or make it again", footage->name);
    else if (memcmp(head + 4, "ftyp", 4) == 0)
        open_mp4(footage, error);
    else if (memcmp(head + 4, "\0\0\0\0{", 5) == 0) // the top of a safetensors header's length, and then the header
        open_dump(footage, error);
    else if (ltx2_is_op_dump(footage->name))
        refuse(error, "%s is a dump of ops, and holds no clip. " NAME_A_RUN, footage->name);
    else if (strstr(head, "version https://git-lfs") == head)
        refuse(error, "%s is a Git LFS pointer. Run `git lfs pull` to fetch the file", footage->name);
    else
        refuse(error, "%s is neither safetensors nor MP4, whatever its name says. " NAME_A_RUN, footage->name);
    if (file)
        fclose(file);
}

static void read_wav(Soundtrack *sound, const char *path, Error *error) {
    SF_INFO format = {0};
    errno = 0;
    SNDFILE *wav = sf_open(path, SFM_READ, &format);
    if (!wav) {
        blame_memory_first(error);
        refuse(error, "cannot read the sound %s (%s). Name the file of --wav", path, sf_strerror(NULL));
        return;
    }
    if (format.channels != 2)
        refuse(error, "%s is not stereo, as a run's sound is. Name the file of --wav", path);
    free(sound->samples);
    int64_t count = failed(error) ? 0 : smaller(format.frames, MAX_SAMPLES);
    *sound = (Soundtrack){allocate(error, 2 * count * (int64_t)sizeof(float)), .rate = format.samplerate,
                          .why_absent = "its WAV is empty"};
    if (!failed(error))
        sound->count = sf_readf_float(wav, sound->samples, count);
    sf_close(wav);
}

bool footage_open(Footage *footage, const char *path, const char *wav, Error *error) {
    *footage = (Footage){.name = path};
    struct stat status;
    if (failed(error))
        return false;
    if (stat(path, &status) != 0)
        refuse(error, "cannot read %s: %s. Check the path", path, strerror(errno));
    else if (S_ISDIR(status.st_mode))
        open_frames_folder(footage, error);
    else if (S_ISREG(status.st_mode))
        open_file(footage, error);
    else
        refuse(error, "%s is a pipe or a device, and a run is read twice. Save it to a file first", path);

    if (wav && !failed(error))
        read_wav(&footage->sound, wav, error);
    for (int64_t i = 0; i < 2 * footage->sound.count && !failed(error); i++)
        if (!isfinite(footage->sound.samples[i]))
            refuse(error, "%s has a NaN or an infinity at sample %" PRId64 " of its sound. Make it again",
                   wav ? wav : path, i / 2);
    return !failed(error);
}

void footage_close(Footage *footage) {
    if (footage->source)
        footage->close(footage->source);
    free(footage->prompt);
    free(footage->sound.samples);
    *footage = (Footage){0};
}

float *new_frame(Grid size, Error *error) {
    return allocate(error, size.height * size.width * 3 * (int64_t)sizeof(float));
}

bool read_frame(Footage *footage, int64_t index, float *rgb, Error *error) {
    if (!failed(error))
        footage->read(footage, index, rgb, error);
    if (failed(error))
        return false;
    int64_t count = footage->size.height * footage->size.width * 3;
    int damaged = 0;
#pragma omp simd reduction(| : damaged)
    for (int64_t i = 0; i < count; i++) {
        damaged |= !(fabsf(rgb[i]) < INFINITY);
        float above_zero = rgb[i] > 0 ? rgb[i] : 0;
        rgb[i] = above_zero < 1 ? above_zero : 1;
    }
    return !damaged ||
           refuse(error, "%s has a NaN or an infinity in frame %" PRId64 ". Make it again", footage->name, index);
}
