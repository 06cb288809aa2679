/* What the queue and the workers keep for each model. */
#ifndef SACCADE_MODEL_SCHEDULE_SCHEDULE_H
#define SACCADE_MODEL_SCHEDULE_SCHEDULE_H

#include "model/schedule/job_list.h"
#include "model/schedule/thread_tuner.h"

#include <stdatomic.h>

struct model;

/* Zeroed is new. Any thread may read the atomics. */
struct schedule {
    /* On the CPU: the threads of the last batch that ran alone, and the most workers that share the
     * budget when items wait. 0 until it is timed, which means the whole budget and one worker. */
    atomic_int latency_threads, workers;

    bool is_reentrant; /* constant once it is loaded */

    atomic_int accepted; /* items at any stage */
    atomic_int waiting;  /* those of them that have not begun to run */

    /* The rest is under the queue's lock. A waiting job is in one of these four. */
    struct job_list undecoded;
    struct job_list replacing; /* undecoded too, and newer than a job of their key that is ready */
    struct job_list decoding, ready;
    struct model *next_to_decode, *next_ready; /* in the decode queue's and the batcher's lists */
    bool replaced_last;                        /* the last job to be decoded was from `replacing` */
    bool is_filling;                           /* a device is idle, while batches wait to fill */

    int running;      /* batches */
    int holds;        /* by queue_hold_model */
    uint64_t used_ns; /* its share of the devices so far, as the batcher reckons it */
    double pixel_ns;  /* in its last batch */
    uint64_t
        brief_pixels;  /* of its last batch, if that was over sooner than a thread wakes; or 0 */
    uint64_t begun_ns; /* when the last job that has begun was queued */
    struct thread_tuner tuner;
    uint64_t tuner_noted_ns;
};

static inline int schedule_latency_threads(const struct schedule *schedule, int thread_budget) {
    int threads = atomic_load(&schedule->latency_threads);
    return threads ? threads : thread_budget;
}

static inline int schedule_workers(const struct schedule *schedule) {
    int workers = atomic_load(&schedule->workers);
    return workers ? workers : 1;
}

#endif
