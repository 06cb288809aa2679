/* The threads that decode requests and encode replies: one for each of the budget's. */
#ifndef SACCADE_MODEL_SCHEDULE_CODEC_THREADS_H
#define SACCADE_MODEL_SCHEDULE_CODEC_THREADS_H

#include "model/config.h"
#include "model/schedule/queue.h"
#include "model/schedule/run_timer.h"

enum { MAX_CODEC_THREADS = 256, REMEMBERED_SENDERS = 16384 };

struct codec_threads {
    const struct scheduler_config *config;
    struct queue *queue;
    struct run_timers *run_timers;
    pthread_t threads[MAX_CODEC_THREADS];
    int count;
    /* Senders of a damaged JPEG, each at its number's remainder. A later one there replaces it. */
    atomic_uint_fast64_t damaged_senders[REMEMBERED_SENDERS];
};

/* codec_threads_stop is due whatever the outcome. */
enum status codec_threads_start(struct codec_threads *codecs, const struct scheduler_config *config,
                                struct queue *queue, struct run_timers *run_timers,
                                struct error *error);
void codec_threads_stop(struct codec_threads *codecs);

/* For a job that the queue has given the calling thread to decode. */
void codec_decode(struct codec_threads *codecs, struct job *job, enum wake wake);

#endif
