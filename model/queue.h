/* The one queue that feeds every worker, and the place where each of them sleeps. Any thread. */
#ifndef SACCADE_MODEL_QUEUE_H
#define SACCADE_MODEL_QUEUE_H

#include "model/batcher.h"

#include <pthread.h>

struct queue {
    pthread_mutex_t lock; /* over all of it */
    pthread_cond_t changed;
    struct batcher batcher;
    uint64_t idle, nudged; /* sets of places */
};

/* How much a worker has on its device. */
enum load { LOAD_NONE, LOAD_SOME, LOAD_FULL };

void queue_init(struct queue *queue, uint64_t max_batch_pixels, uint64_t max_wait_ns);
void queue_dispose(struct queue *queue);

/* The job must have its input. */
void queue_add(struct queue *queue, struct job *job);

/* Sleeps until there is a batch for the place, or returns false once it has been nudged. A busy
 * worker leaves to an idle one what that one can run. */
bool queue_take(struct queue *queue, int place, enum load load, struct batch *batch);

/* Ends the place's present or next queue_take. */
void queue_nudge(struct queue *queue, int place);

#endif
