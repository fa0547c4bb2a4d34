// A run as an MP4, through FFmpeg's libraries. Opening it reads every packet once, to count the frames and to take the
// sound, so a file that was cut short is refused before any picture is decoded.
#include "bench/compare/reader.h"

#if HAVE_FFMPEG
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>

#include "media/ffmpeg.h"
#include "runtime/numbers.h"

// FFmpeg 5.1 replaced this field.
#if LIBAVUTIL_VERSION_INT >= AV_VERSION_INT(57, 28, 100)
#define CHANNELS(frame) ((frame)->ch_layout.nb_channels)
#else
#define CHANNELS(frame) ((frame)->channels)
#endif

// One pass through one track.
typedef struct {
    const char *path;
    AVFormatContext *container;
    AVClass quiet_class;
    AVStream *stream; // NULL if the file has no such track
    AVCodecContext *decoder;
    AVPacket *packet;
    AVFrame *frame;
    int64_t frames_decoded;
} Track;

static bool is_whole(const Track *track, int result, Error *error) {
    if (result == AVERROR(ENOMEM))
        out_of_memory(error);
    if (result < 0)
        refuse(error, "%s is damaged or cut short (%s). Copy it or make it again", track->path, av_err2str(result));
    return !failed(error);
}

// ---- Tracks

static bool open_container(Track *track, Error *error) {
    track->container = avformat_alloc_context();
    if (!ffmpeg_allocated(track->container, error))
        return false;
    ffmpeg_silence(track->container, &track->quiet_class);
    char *url = formatted(error, "file:%s", track->path); // or a colon in the name would end a protocol's
    if (url && is_whole(track, avformat_open_input(&track->container, url, av_find_input_format("mp4"), NULL), error))
        is_whole(track, avformat_find_stream_info(track->container, NULL), error);
    free(url);
    return track->container && !failed(error);
}

// False, with no error, if there is no track of this type.
static bool open_track(Track *track, const char *path, enum AVMediaType type, Error *error) {
    *track = (Track){path, .packet = av_packet_alloc(), .frame = av_frame_alloc()};
    if (!ffmpeg_allocated(track->packet, error) || !ffmpeg_allocated(track->frame, error) ||
        !open_container(track, error))
        return false;
    int index = av_find_best_stream(track->container, type, -1, -1, NULL, 0);
    if (index < 0)
        return false;
    track->stream = track->container->streams[index];
    const AVCodecParameters *parameters = track->stream->codecpar;
    const AVCodec *codec = avcodec_find_decoder(parameters->codec_id);
    if (!codec)
        return refuse(error, "this system's FFmpeg cannot decode the %s in %s. Convert it to H.264 and AAC",
                      avcodec_get_name(parameters->codec_id), path);
    track->decoder = avcodec_alloc_context3(codec);
    if (!ffmpeg_allocated(track->decoder, error))
        return false;
    track->decoder->log_level_offset = FFMPEG_QUIET;
    track->decoder->pkt_timebase = track->stream->time_base;
    track->decoder->err_recognition = AV_EF_EXPLODE; // damage that was patched over would pass for a difference
    return is_whole(track, avcodec_parameters_to_context(track->decoder, parameters), error) &&
           is_whole(track, avcodec_open2(track->decoder, NULL, NULL), error);
}

static void close_track(Track *track) {
    av_frame_free(&track->frame);
    av_packet_free(&track->packet);
    avcodec_free_context(&track->decoder);
    avformat_close_input(&track->container);
}

// This and the next are false at the end of the track too.
static bool next_packet(Track *track, Error *error) {
    do {
        av_packet_unref(track->packet);
        int result = av_read_frame(track->container, track->packet);
        bool is_corrupt = track->packet->flags & AV_PKT_FLAG_CORRUPT;
        if (result == AVERROR_EOF || !is_whole(track, is_corrupt ? AVERROR_INVALIDDATA : result, error))
            return false;
    } while (track->packet->stream_index != track->stream->index);
    return true;
}

static bool next_frame(Track *track, Error *error) {
    int result;
    while ((result = avcodec_receive_frame(track->decoder, track->frame)) == AVERROR(EAGAIN)) {
        const AVPacket *packet = next_packet(track, error) ? track->packet : NULL;
        if (!is_whole(track, avcodec_send_packet(track->decoder, packet), error))
            return false;
    }
    track->frames_decoded++;
    return result != AVERROR_EOF &&
           is_whole(track, track->frame->decode_error_flags ? AVERROR_INVALIDDATA : result, error);
}

// ---- Pictures

// To 8-bit RGB as a player shows it, by the matrix and the range that the file names.
static void convert(const AVFrame *picture, float *rgb, Error *error) {
    int height = picture->height, width = picture->width;
    struct SwsContext *scaler =
        sws_getContext(width, height, picture->format, width, height, AV_PIX_FMT_RGB24,
                       SWS_BILINEAR | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT | SWS_BITEXACT, NULL, NULL, NULL);
    AVFrame *bytes =
        ffmpeg_allocated(scaler, error) ? ffmpeg_new_picture(AV_PIX_FMT_RGB24, height, width, error) : NULL;
    if (bytes) {
        const int *matrix = sws_getCoefficients(picture->colorspace);
        sws_setColorspaceDetails(scaler, matrix, picture->color_range == AVCOL_RANGE_JPEG, matrix, 1, 0, 1 << 16,
                                 1 << 16);
        sws_scale(scaler, (const uint8_t *const *)picture->data, picture->linesize, 0, height, bytes->data,
                  bytes->linesize);
    }
    for (int64_t y = 0; bytes && y < height; y++)
        for (int x = 0; x < width * 3; x++)
            *rgb++ = (float)bytes->data[0][y * bytes->linesize[0] + x] / 255;
    av_frame_free(&bytes);
    sws_freeContext(scaler);
}

static void rewind_video(Track *video, Error *error) {
    close_track(video);
    if (!open_track(video, video->path, AVMEDIA_TYPE_VIDEO, error))
        is_whole(video, AVERROR_STREAM_NOT_FOUND, error);
}

static void read_mp4(ClipReader *clip, int64_t index, float *rgb, Error *error) {
    Track *video = clip->source;
    if (index < video->frames_decoded)
        rewind_video(video, error);
    while (!failed(error) && video->frames_decoded <= index)
        if (!next_frame(video, error))
            is_whole(video, AVERROR_EOF, error);
    if (!failed(error) && (video->frame->height != clip->size.height || video->frame->width != clip->size.width))
        refuse(error, "the pictures of %s change their size. Convert it to one size", clip->name);
    if (!failed(error))
        convert(video->frame, rgb, error);
}

static void close_mp4(void *source) {
    close_track(source);
    free(source);
}

// An edit list, such as a cut without re-encoding leaves, marks packets that are decoded but never shown.
static int64_t count_frames(Track *video, Error *error) {
    int64_t count = 0;
    while (next_packet(video, error))
        count += !(video->packet->flags & AV_PKT_FLAG_DISCARD);
    rewind_video(video, error);
    return count;
}

// ---- Sound

static void read_sound(Soundtrack *sound, Track *track, Error *error) {
    int64_t capacity = 0;
    while (sound->count < MAX_SAMPLES && next_frame(track, error)) {
        const AVFrame *block = track->frame;
        if (block->format != AV_SAMPLE_FMT_FLTP || CHANNELS(block) > 2) { // AAC's, MP3's and Opus's form
            sound->count = 0;
            sound->why_absent = "its sound is not mono or stereo AAC";
            return;
        }
        sound->rate = block->sample_rate;
        for (int i = 0; i < block->nb_samples && MAKE_ROOM(error, sound->samples, 2 * sound->count + 1, capacity);
             i++, sound->count++)
            for (int channel = 0; channel < 2; channel++)
                sound->samples[2 * sound->count + channel] = ((const float *)block->data[channel % CHANNELS(block)])[i];
    }
    // The last block is padded to its full length.
    if (sound->count > 0 && track->stream->duration > 0)
        sound->count = smaller(sound->count, av_rescale_q(track->stream->duration, track->stream->time_base,
                                                          (AVRational){1, sound->rate}));
}

void open_mp4(ClipReader *clip, Error *error) {
    Track *video = clip->source = allocate(error, sizeof *video), audio;
    clip->form = "mp4";
    clip->caveat = "is an MP4, whose compression counts in the figures";
    clip->sound.why_absent = "it has no sound track";
    clip->read = read_mp4;
    clip->close = close_mp4;
    if (!video || !open_track(video, clip->name, AVMEDIA_TYPE_VIDEO, error)) {
        refuse(error, "%s has no video track. Name the file of --output-path", clip->name);
        return;
    }
    const AVDictionaryEntry *comment = av_dict_get(video->container->metadata, "comment", NULL, 0);
    clip->prompt = comment ? formatted(error, "%s", comment->value) : NULL;
    AVRational rate = video->stream->avg_frame_rate;
    clip->frame_rate = rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0;
    clip->size = grid_of(0, video->decoder->height, video->decoder->width);
    clip->size.frames = count_frames(video, error);
    if (open_track(&audio, clip->name, AVMEDIA_TYPE_AUDIO, error))
        read_sound(&clip->sound, &audio, error);
    close_track(&audio);
}
#else
void open_mp4(ClipReader *clip, Error *error) {
    refuse(error,
           "%s is an MP4, and this build has no FFmpeg to read it. Compare dumps or folders of frames, or install "
           "FFmpeg's development packages and build again",
           clip->name);
}
#endif
