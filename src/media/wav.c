// Writes a WAV with libsndfile.
#include "media/wav.h"

#include <errno.h>
#include <sndfile.h>

// libsndfile's own words for a failed write or allocation come without the remedy.
static void explain(const OutputFile *file, int code, Error *error) {
    if (errno)
        output_fail(file, error);
    fail(error, "cannot write %s: %s", file->path, sf_error_number(code));
}

void wav_write(const OutputFile *file, const Sound *sound, Error *error) {
    FILE *stream = output_open(file, error);
    if (!stream)
        return;
    SF_INFO format = {.samplerate = sound->rate, .channels = 2, .format = SF_FORMAT_WAV | SF_FORMAT_PCM_16};
    errno = 0;
    SNDFILE *wav = sf_open_fd(fileno(stream), SFM_WRITE, &format, SF_FALSE);
    if (wav)
        sf_command(wav, SFC_SET_CLIPPING, NULL, SF_TRUE); // or a sample past full scale wraps round
    if (!wav || sf_writef_float(wav, sound->samples, sound->count) != sound->count)
        explain(file, sf_error(wav), error);
    int closing = wav ? sf_close(wav) : 0;
    if (closing)
        explain(file, closing, error);
    output_close(file, stream, error);
}
