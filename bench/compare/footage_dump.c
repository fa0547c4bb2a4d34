// A run as safetensors: the file of --dump, or the official pipeline's results under the same names.
#include <math.h>
#include <stdlib.h>

#include "bench/compare/footage.h"
#include "runtime/numbers.h"
#include "weights/config.h"
#include "weights/stored_floats.h"

typedef struct {
    Safetensors file;
    const StoredTensor *frames;
} Dump;

static void load_values(const StoredTensor *tensor, int64_t first, int64_t count, float *values, int64_t stride) {
    bool is_half = has_type(tensor, "F16");
    Dtype dtype = has_type(tensor, "BF16") ? BF16 : F32;
    for (int64_t i = 0; i < count; i++)
        values[i * stride] = is_half ? f16_at(tensor->data, first + i) : load_element(tensor->data, dtype, first + i);
}

static void read_dump(Footage *footage, int64_t index, float *rgb, Error *error) {
    const Dump *dump = footage->source;
    int64_t count = footage->size.height * footage->size.width * 3;
    load_values(dump->frames, index * count, count, rgb, 1);
    safetensors_release(&dump->file); // or the whole clip would pile up in memory
}

static void close_dump(void *source) {
    safetensors_close(&((Dump *)source)->file);
    free(source);
}

static const char *metadata(const Dump *dump, const char *key) {
    return cJSON_GetStringValue(json_at(json_at(dump->file.header, "__metadata__"), key));
}

// 0 if it is missing or absurd.
static double stated_rate(const Dump *dump, const char *key, double least, double most) {
    double rate = metadata(dump, key) ? strtod(metadata(dump, key), NULL) : 0;
    return rate >= least && rate <= most ? rate : 0;
}

// For a file that states none. LTX-2.0's vocoder makes 24 kHz and later ones 48, and the sound lasts about as long as
// the video, which is usually at 24 frames a second.
static int likely_sample_rate(int64_t samples, int64_t frames) {
    return samples * 24 < frames * 32000 ? 24000 : 48000;
}

static void read_waveform(Footage *footage, const Dump *dump, Error *error) {
    const StoredTensor *waveform = safetensors_find(&dump->file, "out.waveform");
    Soundtrack *sound = &footage->sound;
    sound->why_absent = "it has no samples in out.waveform";
    if (!waveform)
        return;
    if (!holds_floats(waveform) || waveform->shape.rank != 2 || waveform->shape.size[0] != 2) {
        refuse(error, "%s has out.waveform as %s %s. Save it as floats of [2, samples]", footage->name, waveform->type,
               shape_text(waveform->shape).text);
        return;
    }
    int64_t stored = waveform->shape.size[1], count = smaller(stored, MAX_SAMPLES);
    sound->samples = allocate(error, 2 * count * (int64_t)sizeof(float));
    sound->count = sound->samples ? count : 0;
    for (int channel = 0; sound->samples && channel < 2; channel++)
        load_values(waveform, channel * stored, count, sound->samples + channel, 2);
    sound->rate = (int)stated_rate(dump, "sample_rate", 8000, 192000);
    sound->rate_is_guessed = sound->rate == 0;
    if (sound->rate_is_guessed)
        sound->rate = likely_sample_rate(stored, footage->size.frames);
}

static bool find_frames(Footage *footage, Dump *dump, Error *error) {
    const StoredTensor *frames = dump->frames = safetensors_find(&dump->file, "out.frames");
    if (!frames)
        return refuse(error, "%s has no tensor out.frames, so it is not a run. Name the file of --dump", footage->name);
    if (!holds_floats(frames) || frames->shape.rank != 4 || frames->shape.size[3] != 3 || frames->bytes == 0)
        return refuse(error, "%s has out.frames as %s %s. Save it as floats of [frames, height, width, 3]",
                      footage->name, frames->type, shape_text(frames->shape).text);
    footage->size = grid_of(frames->shape.size[0], frames->shape.size[1], frames->shape.size[2]);
    footage->caveat =
        has_type(frames, "F32") ? NULL : "holds its frames in 16 bits, whose rounding counts in the figures";
    return true;
}

void open_dump(Footage *footage, Error *error) {
    Dump *dump = footage->source = allocate(error, sizeof *dump);
    footage->form = "dump";
    footage->read = read_dump;
    footage->close = close_dump;
    if (!dump || !safetensors_open(&dump->file, footage->name, error) || !find_frames(footage, dump, error))
        return;
    footage->frame_rate = stated_rate(dump, "frame_rate", 0.1, 1000);
    footage->prompt = metadata(dump, "prompt") ? formatted(error, "%s", metadata(dump, "prompt")) : NULL;
    read_waveform(footage, dump, error);
}
