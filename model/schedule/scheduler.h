/* What all workers have in common. It outlives them. */
#ifndef SACCADE_MODEL_SCHEDULE_SCHEDULER_H
#define SACCADE_MODEL_SCHEDULE_SCHEDULER_H

#include "model/config.h"
#include "model/schedule/cpu_workers.h"
#include "model/schedule/queue.h"
#include "model/schedule/run_timer.h"

struct scheduler {
    const struct scheduler_config *config;
    struct queue queue;
    struct cpu_workers cpu_workers;
    atomic_int jobs;      /* at all stages together */
    pthread_mutex_t lock; /* over the list of run timers */
    struct run_timer *run_timers;
};

void scheduler_open(struct scheduler *scheduler, const struct scheduler_config *config);
/* Once every worker that worker_start gave has been stopped, and the codec threads too. */
void scheduler_close(struct scheduler *scheduler);

/* Gives jobs that are over, of which there may be none, back to their submitter. Any thread. */
void scheduler_hand_back(struct scheduler *scheduler, struct job_queue jobs);

/* For a worker, from its start to its end. */
void scheduler_add_run_timer(struct scheduler *scheduler, struct run_timer *run_timer);
void scheduler_remove_run_timer(struct scheduler *scheduler, struct run_timer *run_timer);

/* Any thread; never waits for a model. */
struct longest_run scheduler_longest_run(struct scheduler *scheduler);

#endif
