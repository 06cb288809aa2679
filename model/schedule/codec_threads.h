/* The threads that decode requests and encode replies: one for each of the budget's. */
#ifndef SACCADE_MODEL_SCHEDULE_CODEC_THREADS_H
#define SACCADE_MODEL_SCHEDULE_CODEC_THREADS_H

#include "model/schedule/queue.h"

enum { MAX_CODEC_THREADS = 256, REMEMBERED_SENDERS = 16384 };

struct scheduler;

struct codec_threads {
    pthread_t threads[MAX_CODEC_THREADS];
    int count;
    /* Senders of a damaged JPEG, each at its number's remainder. A later one there replaces it. */
    atomic_uint_fast64_t damaged_senders[REMEMBERED_SENDERS];
};

/* codec_threads_stop is due whatever the outcome. */
enum status codec_threads_start(struct scheduler *scheduler, struct error *error);
void codec_threads_stop(struct scheduler *scheduler);

/* For a job that the queue has given the calling thread to decode. */
void codec_decode(struct scheduler *scheduler, struct job *job, enum wake wake);

#endif
