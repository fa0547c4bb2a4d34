// Stands in for mp4.c in a build without FFmpeg. The check refuses, so no MP4 is ever begun.
#include "media/mp4.h"

#if !HAVE_FFMPEG
bool mp4_check(Error *error) {
    return refuse(error, "this build has no FFmpeg, which writes MP4. Ask for PNG frames and a WAV instead, or install "
                         "FFmpeg's development packages and build again");
}

bool mp4_check_format(const ClipFormat *format, Error *error) {
    return mp4_check(error);
}

bool mp4_check_nvenc(const ClipFormat *format, Error *error) {
    return mp4_check(error);
}

bool mp4_check_encoders(const ClipFormat *format, int sample_rate, Error *error) {
    return mp4_check(error);
}

Mp4 *mp4_begin(const OutputFile *file, const ClipFormat *format, const Sound *sound, Error *error) {
    mp4_check(error);
    return NULL;
}

void mp4_add_frame(Mp4 *mp4, int64_t index, const uint8_t *planes, Error *error) {
}

const char *mp4_encoder(const Mp4 *mp4) {
    return NULL;
}

const char *mp4_why_not_nvenc(const Mp4 *mp4) {
    return NULL;
}

void mp4_end(Mp4 *mp4, Error *error) {
}
#endif
