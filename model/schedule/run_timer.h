/* The runs that one worker has on its device, or one codec thread's decode, for another thread to
 * see whether one hangs. */
#ifndef SACCADE_MODEL_SCHEDULE_RUN_TIMER_H
#define SACCADE_MODEL_SCHEDULE_RUN_TIMER_H

#include "model/job.h"

#include <pthread.h>

/* The run of a model that has been going on for longest. */
struct longest_run {
    uint64_t began_ns; /* by clock_unpaused_ns; 0 if nothing runs */
    bool is_loading;   /* a verification or a warm-up, and not a request */
    bool is_decode;    /* of an item for that model */
    char model[MEMBER_SIZE(struct model, name)];
};

/* It lives in the batch in flight that it times. */
struct timed_run {
    const struct job *job;
    bool is_decode;
    uint64_t began_ns;
    struct timed_run *next;
};

struct run_timer {
    pthread_mutex_t lock;
    struct timed_run *oldest;
    uint64_t began_ns; /* of the oldest, or when the one before it ended */
    struct run_timer *next;
};

/* Those of all threads. */
struct run_timers {
    pthread_mutex_t lock;
    struct run_timer *first;
};

/* At the start of the timer's thread, and at its end. */
void run_timers_add(struct run_timers *all, struct run_timer *run_timer);
void run_timers_remove(struct run_timers *all, struct run_timer *run_timer);
/* Any thread; never waits for a model. */
struct longest_run run_timers_longest(struct run_timers *all);

/* For the worker's thread. The job must outlive the timed run. */
void run_timer_begin(struct run_timer *run_timer, struct timed_run *timed_run,
                     const struct job *job);
void run_timer_begin_decode(struct run_timer *run_timer, struct timed_run *timed_run,
                            const struct job *job);
/* Returns how long it took, without pauses. */
uint64_t run_timer_end(struct run_timer *run_timer, const struct timed_run *timed_run);

#endif
