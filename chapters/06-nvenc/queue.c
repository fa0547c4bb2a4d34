// The queue's two ends. The lock is never held while a frame is being consumed.
#include "chapters/06-nvenc/queue.h"

#include <time.h>

#include "runtime/text.h"

enum { SECOND = 1000000000, MOMENT = SECOND / 20 }; // in nanoseconds

static void *consume_frames(void *context) {
    IN_C_LOCALE;
    FrameQueue *queue = context;
    Error error = {0};
    pthread_mutex_lock(&queue->lock);
    while (!queue->stopping && !failed(&error)) {
        if (queue->consumed == queue->pushed) {
            pthread_cond_wait(&queue->changed, &queue->lock);
            continue;
        }
        Frame frame = queue->frames[queue->consumed % QUEUE_FRAMES];
        pthread_mutex_unlock(&queue->lock);
        write_frame(queue->run, frame, &error);
        pthread_mutex_lock(&queue->lock);
        queue->consumed++;
        queue->failure = error;
        pthread_cond_signal(&queue->changed);
    }
    pthread_mutex_unlock(&queue->lock);
    return NULL;
}

bool queue_start(FrameQueue *queue, Run *run, Error *error) {
    *queue = (FrameQueue){run, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    int result = pthread_create(&queue->thread, NULL, consume_frames, queue);
    return result == 0 || fail(error,
                               "out of memory or threads: cannot start the encoder's thread (%s). Close other "
                               "programs, or lower --threads",
                               strerror(result));
}

static struct timespec in_a_moment(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (struct timespec){now.tv_sec + (now.tv_nsec + MOMENT) / SECOND, (now.tv_nsec + MOMENT) % SECOND};
}

int64_t queue_wait(FrameQueue *queue, int64_t count, Error *error) {
    struct timespec deadline = in_a_moment();
    pthread_mutex_lock(&queue->lock);
    while (queue->consumed < count && !failed(&queue->failure))
        if (pthread_cond_timedwait(&queue->changed, &queue->lock, &deadline) != 0)
            break;
    if (failed(&queue->failure) && !failed(error))
        *error = queue->failure;
    int64_t consumed = queue->consumed;
    pthread_mutex_unlock(&queue->lock);
    return consumed;
}

void queue_push(FrameQueue *queue, Frame frame) {
    pthread_mutex_lock(&queue->lock);
    queue->frames[queue->pushed++ % QUEUE_FRAMES] = frame;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

void queue_stop(FrameQueue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->stopping = true;
    pthread_cond_signal(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    pthread_join(queue->thread, NULL);
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
}
