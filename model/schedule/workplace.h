/* What all workers have in common. It outlives them. */
#ifndef SACCADE_MODEL_SCHEDULE_WORKPLACE_H
#define SACCADE_MODEL_SCHEDULE_WORKPLACE_H

#include "model/config.h"
#include "model/schedule/crew.h"
#include "model/schedule/queue.h"
#include "model/schedule/stopwatch.h"

struct workplace {
    const struct fleet_config *config;
    struct queue queue;
    struct crew crew;
    atomic_int jobs;      /* at all stages together */
    pthread_mutex_t lock; /* over the list of stopwatches */
    struct stopwatch *stopwatches;
};

void workplace_open(struct workplace *workplace, const struct fleet_config *config);
/* Once every worker that worker_start gave has been stopped, and the codec threads too. */
void workplace_close(struct workplace *workplace);

/* Gives jobs that are over, of which there may be none, back to their submitter. Any thread. */
void workplace_hand_back(struct workplace *workplace, struct job_queue jobs);

/* For a worker, from its start to its end. */
void workplace_add_stopwatch(struct workplace *workplace, struct stopwatch *stopwatch);
void workplace_remove_stopwatch(struct workplace *workplace, struct stopwatch *stopwatch);

/* Any thread; never waits for a model. */
struct longest_run workplace_longest_run(struct workplace *workplace);

#endif
