// Our planes are packed, in the order Y, U, V. NVENC wants padded rows and V before U, and keeps a frame for as long as
// it likes. FFmpeg's pool knows all that, so we copy into the pool's frames, which on the GPU takes microseconds.
#include "runtime/error.h"

#if HAVE_FFMPEG
#include "media/ffmpeg.h"

#include <dlfcn.h>
#include <libavutil/hwcontext.h>
#include <libavutil/imgutils.h>

// These two handles are all that FFmpeg's header wants of the toolkit's, and this file must build without one.
#define CUDA_VERSION 0
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
#include <libavutil/hwcontext_cuda.h>

static bool find_context(CudaFrames *frames, Error *error) {
    frames->driver = dlopen("libcuda.so.1", RTLD_LAZY);
    if (!frames->driver)
        return fail(error, "there is no NVIDIA driver");
    int (*current_context)(void **context) = dlsym(frames->driver, "cuCtxGetCurrent");
    frames->push_context = dlsym(frames->driver, "cuCtxPushCurrent_v2");
    frames->pop_context = dlsym(frames->driver, "cuCtxPopCurrent_v2");
    frames->wait_for_stream = dlsym(frames->driver, "cuStreamSynchronize");
    if (!current_context || !frames->push_context || !frames->pop_context || !frames->wait_for_stream)
        return fail(error, "the NVIDIA driver is too old");
    return (current_context(&frames->context) == 0 && frames->context) || fail(error, "no CUDA device is open");
}

// Addresses belong to a context, so FFmpeg must work in ours, which is the card's primary one. Its own way to that,
// AV_CUDA_USE_PRIMARY_CONTEXT, refuses a context that is already active with the runtime's default flags.
static AVBufferRef *share_context(void *context, Error *error) {
    AVBufferRef *device = av_hwdevice_ctx_alloc(AV_HWDEVICE_TYPE_CUDA);
    if (!device) {
        fail(error, "this system's FFmpeg was built without CUDA");
        return NULL;
    }
    AVCUDADeviceContext *cuda = ((AVHWDeviceContext *)device->data)->hwctx;
    cuda->cuda_ctx = context;
    cuda->stream = NULL; // the default one. On the kernels' stream, the encoder would queue behind the next tile
    ffmpeg_ok(av_hwdevice_ctx_init(device), "load the NVIDIA driver into FFmpeg", error);
    return device;
}

bool cuda_frames_open(CudaFrames *frames, int64_t height, int64_t width, Error *error) {
    *frames = (CudaFrames){0};
    AVBufferRef *device = find_context(frames, error) ? share_context(frames->context, error) : NULL;
    frames->pool = failed(error) ? NULL : av_hwframe_ctx_alloc(device);
    av_buffer_unref(&device);
    if (!frames->pool)
        return ffmpeg_allocated(NULL, error);
    AVHWFramesContext *pool = (AVHWFramesContext *)frames->pool->data;
    pool->format = AV_PIX_FMT_CUDA;
    pool->sw_format = AV_PIX_FMT_YUV420P;
    pool->height = (int)height;
    pool->width = (int)width;
    return ffmpeg_ok(av_hwframe_ctx_init(frames->pool), "make room for frames on the GPU", error);
}

void cuda_frames_close(CudaFrames *frames) {
    av_buffer_unref(&frames->pool);
    if (frames->driver)
        dlclose(frames->driver);
    *frames = (CudaFrames){0};
}

// ---- Copying

// A frame that describes our planes, and owns none of them.
static AVFrame *borrowed_frame(const CudaFrames *frames, const uint8_t *planes, Error *error) {
    const AVHWFramesContext *pool = (const AVHWFramesContext *)frames->pool->data;
    AVFrame *frame = av_frame_alloc();
    if (!ffmpeg_allocated(frame, error))
        return frame;
    frame->format = AV_PIX_FMT_CUDA;
    frame->height = pool->height;
    frame->width = pool->width;
    frame->hw_frames_ctx = av_buffer_ref(frames->pool);
    if (ffmpeg_allocated(frame->hw_frames_ctx, error))
        av_image_fill_arrays(frame->data, frame->linesize, planes, pool->sw_format, pool->width, pool->height, 1);
    return frame;
}

static AVFrame *pooled_frame(const CudaFrames *frames, Error *error) {
    AVFrame *frame = av_frame_alloc();
    if (ffmpeg_allocated(frame, error))
        ffmpeg_ok(av_hwframe_get_buffer(frames->pool, frame, 0), "make room for a frame on the GPU", error);
    return frame;
}

// FFmpeg only queues a copy within the GPU, and reports no copy's failure.
static void wait_for_copy(const CudaFrames *frames, Error *error) {
    int result = frames->push_context(frames->context);
    if (result == 0) {
        result = frames->wait_for_stream(NULL);
        frames->pop_context(&(void *){NULL});
    }
    if (result != 0)
        fail(error, "cannot copy a frame to the encoder: the NVIDIA driver gave error %d", result);
}

AVFrame *cuda_frames_copy(const CudaFrames *frames, const uint8_t *planes, enum AVPixelFormat format, Error *error) {
    AVFrame *ours = borrowed_frame(frames, planes, error), *copy = NULL;
    if (!failed(error))
        copy = format == AV_PIX_FMT_CUDA ? pooled_frame(frames, error)
                                         : ffmpeg_new_picture(format, ours->height, ours->width, error);
    if (!failed(error) && ffmpeg_ok(av_hwframe_transfer_data(copy, ours, 0), "copy a frame to the encoder", error))
        wait_for_copy(frames, error);
    av_frame_free(&ours);
    if (failed(error))
        av_frame_free(&copy);
    return copy;
}
#endif
