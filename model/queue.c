#include "model/queue.h"

#include "runtime/clock.h"

void queue_init(struct queue *queue, uint64_t max_batch_pixels, uint64_t max_wait_ns) {
    *queue =
        (struct queue){.batcher = {.max_pixels = max_batch_pixels, .max_wait_ns = max_wait_ns}};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&queue->lock, NULL);
}

void queue_dispose(struct queue *queue) {
    pthread_cond_destroy(&queue->changed);
    pthread_mutex_destroy(&queue->lock);
}

void queue_add(struct queue *queue, struct job *job) {
    pthread_mutex_lock(&queue->lock);
    batcher_add(&queue->batcher, job, clock_now_ns());
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}

static void sleep_until(struct queue *queue, uint64_t wake_ns) {
    struct timespec wake = {(time_t)(wake_ns / NS_PER_S), (long)(wake_ns % NS_PER_S)};
    if (wake_ns)
        pthread_cond_timedwait(&queue->changed, &queue->lock, &wake);
    else
        pthread_cond_wait(&queue->changed, &queue->lock);
}

bool queue_take(struct queue *queue, int place, enum load load, struct batch *batch) {
    uint64_t self = place_set(place);
    bool taken = false;
    pthread_mutex_lock(&queue->lock);
    if (load == LOAD_NONE) queue->idle |= self;
    while (!taken && !(queue->nudged & self)) {
        struct taker taker = {self, load == LOAD_NONE ? 0 : queue->idle};
        uint64_t wake_ns = 0;
        taken = load != LOAD_FULL &&
                batcher_take(&queue->batcher, taker, clock_now_ns(), batch, &wake_ns);
        if (!taken) sleep_until(queue, wake_ns);
    }
    queue->nudged &= ~self;
    queue->idle &= ~self;
    /* Others may have been leaving these to this worker. */
    if (load == LOAD_NONE && queue->batcher.shapes) pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
    return taken;
}

void queue_nudge(struct queue *queue, int place) {
    pthread_mutex_lock(&queue->lock);
    queue->nudged |= place_set(place);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&queue->lock);
}
