// The helpers of sink.h.
#include "sink.h"

#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "pipelines/delivery.h"
#include "runtime/numbers.h"
#include "setup/rehearsal.h"

Ltx2Job sink_job(const char *chapter) {
    mkdir(scratch_path("out"), 0777);
    Ltx2Job job = ltx2_default_job();
    job.model = "synthetic:tiny";
    job.prompt = "A fox.";
    job.chapter = chapter;
    job.device = "cpu";
    job.threads = 1;
    job.width = job.height = SINK_SIDE;
    job.num_frames = SINK_FRAMES;
    job.wav = scratch_path("out/clip.wav");
    job.output_path = HAVE_FFMPEG ? scratch_path("out/clip.mp4") : NULL;
    job.lossless = HAVE_FFMPEG;
    return job;
}

typedef struct {
    Run run;
    int64_t damaged, taken;
} Feeder;

static void feed(Run *run) {
    static float rgb[SINK_SIDE * SINK_SIDE * 3], silence[2];
    Feeder *feeder = (Feeder *)run;
    run->sound = (Sound){silence, 1, 8000};
    begin_stage(run, STAGE_DECODE);
    Tensor frame = new_volume(&run->stream, F32, grid_of(1, SINK_SIDE, SINK_SIDE), 3);
    FrameSink *sink = run->plan->recipe.open_sink(run);
    ck_assert_ptr_nonnull(sink);
    Random random = {1};
    for (; feeder->taken < run->clip.frames && !failed(run->error); feeder->taken++) {
        for (int i = 0; i < COUNT(rgb); i++)
            rgb[i] = fabsf(random_float(&random));
        rgb[COUNT(rgb) - 1] = feeder->taken == feeder->damaged ? NAN : 0;
        upload_into(&run->stream, frame, rgb);
        sink->take(sink, frame);
    }
    sink->finish(sink);
    end_delivery(run);
}

Delivery feed_sink(const Plan *plan, int64_t damaged) {
    Delivery delivery = {0};
    Feeder feeder = {.damaged = damaged};
    Run *run = &feeder.run;
    run_open(run, plan, plan->device, plan->job.num_frames, &delivery.error);
    run->total_work = 1e18; // so that progress names the stage, and never reaches 1
    run_phase(run, feed, 1 << 20);
    Drafts drafts = {.clip = run->writer};
    if (plan->job.dump)
        drafts.dump = write_dump(&run->record, &plan->job, run->sound.rate, &delivery.error);
    publish(&drafts, &delivery.error);

    char digest[LTX2_DIGEST_SIZE];
    finish_digest(&run->record, DIGEST_FRAMES, digest);
    delivery.digest = text("%s", digest);
    delivery.encoder = run->encoder;
    delivery.reason = text("%s", run->encoder_reason);
    delivery.frames_taken = feeder.taken;
    delivery.host_frame_bytes = run->counters[STAGE_DECODE].host_frame_bytes;
    run_close(run);
    return delivery;
}

Delivery deliver(Ltx2Job job) {
    Error error = {0};
    Plan plan;
    plan_open(&plan, &job, &error);
    ASSERT_OK(&error);
    Delivery delivery = feed_sink(&plan, -1);
    plan_close(&plan);
    return delivery;
}

#if HAVE_FFMPEG
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

static void decode_into(EVP_MD_CTX *digest, AVCodecContext *decoder, const AVPacket *packet) {
    AVFrame *frame = av_frame_alloc();
    ck_assert_int_eq(avcodec_send_packet(decoder, packet), 0);
    while (avcodec_receive_frame(decoder, frame) == 0)
        for (int plane = 0; plane < 3; plane++)
            for (int row = 0, halved = plane > 0; row < frame->height >> halved; row++)
                EVP_DigestUpdate(digest, frame->data[plane] + row * frame->linesize[plane], frame->width >> halved);
    av_frame_free(&frame);
}

const char *decoded_digest(const char *path) {
    AVFormatContext *container = NULL;
    ck_assert_int_eq(avformat_open_input(&container, path, NULL, NULL), 0);
    AVCodecContext *decoder = avcodec_alloc_context3(avcodec_find_decoder(AV_CODEC_ID_H264));
    ck_assert_int_ge(avcodec_parameters_to_context(decoder, container->streams[0]->codecpar), 0);
    ck_assert_int_eq(avcodec_open2(decoder, NULL, NULL), 0);

    Error error = {0};
    Record record = record_open(NULL, false, &error);
    AVPacket *packet = av_packet_alloc();
    for (; av_read_frame(container, packet) == 0; av_packet_unref(packet))
        if (packet->stream_index == 0)
            decode_into(record.digests[DIGEST_FRAMES], decoder, packet);
    decode_into(record.digests[DIGEST_FRAMES], decoder, NULL);
    char digest[LTX2_DIGEST_SIZE];
    finish_digest(&record, DIGEST_FRAMES, digest);
    record_close(&record);
    av_packet_free(&packet);
    avcodec_free_context(&decoder);
    avformat_close_input(&container);
    return text("%s", digest);
}
#else
const char *decoded_digest(const char *path) {
    abort(); // every test that decodes is skipped
}
#endif
