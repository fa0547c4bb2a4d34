// The frames are tapped through a seam, between the decoder and the recipe's own sink, so the pipeline knows nothing of
// it.
#include "bench/ladder/kept_clip.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "runtime/compute.h"
#include "runtime/counters.h"
#include "runtime/numbers.h"
#include "setup/rehearsal.h"

#define SET_TMPDIR "Set TMPDIR to a folder with more room, or end --chapters at 8"

// ---- The file

static int64_t frame_bytes(Grid clip) {
    return clip.height * clip.width * 3 * (int64_t)sizeof(float);
}

void check_room_for_clips(Grid clip, int count, Error *error) {
    struct statvfs disk;
    double needed = (double)(count * clip.frames * frame_bytes(clip));
    if (statvfs(temporary_folder(), &disk) != 0)
        refuse(error, "cannot keep frames in %s: %s. Set TMPDIR to a folder that can be written", temporary_folder(),
               strerror(errno));
    else if (needed > (double)disk.f_bavail * (double)disk.f_frsize)
        refuse(error, "comparing the chapters' frames needs %.1f GiB in %s, which has %.1f GiB. " SET_TMPDIR,
               needed / GIB, temporary_folder(), (double)disk.f_bavail * (double)disk.f_frsize / GIB);
}

static void fail_to_keep(Error *error) {
    blame_memory_first(error);
    fail(error, "cannot keep frames in %s: %s. " SET_TMPDIR, temporary_folder(), strerror(errno));
}

static FILE *open_nameless(Error *error) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/.ltx2-XXXXXX", temporary_folder());
    int descriptor = mkstemp(path);
    FILE *file = descriptor >= 0 && unlink(path) == 0 ? fdopen(descriptor, "w+b") : NULL;
    if (!file)
        fail_to_keep(error);
    if (!file && descriptor >= 0)
        close(descriptor);
    return file;
}

static void read_kept(ClipReader *clip, int64_t index, float *rgb, Error *error) {
    int64_t bytes = frame_bytes(clip->size);
    if (fseeko(clip->source, index * bytes, SEEK_SET) != 0 || fread(rgb, (size_t)bytes, 1, clip->source) != 1)
        fail_to_keep(error);
}

static void close_kept(void *file) {
    fclose(file);
}

// ---- The tap

typedef struct {
    Plan plan; // first, so that a run's plan leads here
    Recipe untapped;
    ClipReader *clip;
} TappedPlan;

typedef struct {
    FrameSink sink, *next;
    Run *run;
    const TappedPlan *tapped;
    float *rgb; // NULL in a rehearsal
} Tap;

static void take_frame(FrameSink *sink, Tensor frame) {
    Tap *tap = (Tap *)sink;
    Stream *stream = &tap->run->stream;
    const ClipReader *clip = tap->tapped->clip;
    download_into(stream, tap->rgb, frame);
    if (tap->rgb && healthy(stream) && fwrite(tap->rgb, (size_t)frame_bytes(clip->size), 1, clip->source) != 1)
        fail_to_keep(stream->error);
    tap->next->take(tap->next, frame);
}

static void finish(FrameSink *sink) {
    FrameSink *next = ((Tap *)sink)->next;
    next->finish(next);
}

static void check(FrameSink *sink) {
    FrameSink *next = ((Tap *)sink)->next;
    if (next->check)
        next->check(next);
}

static void keep_sound(Soundtrack *kept, Sound sound, Error *error) {
    int64_t count = smaller(sound.count, MAX_SAMPLES), bytes = 2 * count * (int64_t)sizeof(float);
    *kept = (Soundtrack){allocate(error, bytes), count, sound.rate, .why_absent = "the clip is too short for any"};
    if (!failed(error))
        memcpy(kept->samples, sound.samples, (size_t)bytes);
}

static FrameSink *open_tap(Run *run) {
    const TappedPlan *tapped = (const TappedPlan *)run->plan;
    tapped->clip->size = run->clip;
    if (run->sound.samples)
        keep_sound(&tapped->clip->sound, run->sound, run->error);
    float *rgb = host_floats(&run->stream, run->clip.height * run->clip.width * 3);
    Tap *tap = host_memory(&run->stream, sizeof *tap);
    FrameSink *next = tap ? tapped->untapped.open_sink(run) : NULL;
    if (!next)
        return NULL;
    *tap = (Tap){{.take = take_frame, .finish = finish, .check = check}, next, run, tapped, rgb};
    return &tap->sink;
}

static void decode_in_f32(const Decoding *decoding) {
    Stream *stream = decoding->stream;
    Dtype precision = stream->precision;
    Decoding exact = *decoding;
    stream->precision = F32;
    exact.latent = copy_as(stream, F32, decoding->latent);
    ((Tap *)decoding->sink)->tapped->untapped.decode(&exact);
    stream->precision = precision;
}

Ltx2Report run_keeping_clip(const Plan *plan, DecodeAs kind, Trail *trail, ClipReader *clip, Error *error) {
    *clip = (ClipReader){.form = "take", .frame_rate = plan->job.frame_rate, .read = read_kept, .close = close_kept};
    clip->source = open_nameless(error);
    clip->prompt = formatted(error, "%s", plan->job.prompt);
    TappedPlan tapped = {*plan, plan->recipe, clip};
    tapped.plan.recipe.open_sink = open_tap;
    if (kind == DECODED_IN_F32)
        tapped.plan.recipe.decode = decode_in_f32;

    Drafts drafts;
    Ltx2Report report = run_plan(&tapped.plan, seconds_now(), NULL, trail, &drafts, error);
    publish(&drafts, error);
    if (!failed(error) && fflush(clip->source) != 0)
        fail_to_keep(error);
    if (failed(error))
        clip_reader_close(clip);
    return report;
}
