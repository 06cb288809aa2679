/* The workers that serve on the CPU. Each keeps one size of team for life, since OpenMP and oneDNN
 * rebuild their state when it changes. There are more of them than may run at once: the queue keeps
 * the budget, and the others sleep. Any thread. */
#ifndef SACCADE_MODEL_SCHEDULE_CREW_H
#define SACCADE_MODEL_SCHEDULE_CREW_H

#include "model/schedule/ladder.h"
#include "proto/core/status.h"

#include <pthread.h>

struct worker;
struct workplace;

struct crew {
    struct workplace *workplace;
    pthread_mutex_t lock;
    struct crew_rung {
        struct worker **workers;
        int count;
    } rungs[MAX_RUNGS];
};

void crew_init(struct crew *crew, struct workplace *workplace);

/* Blocks until the rung has `count` workers, or as many as fit in the budget. They stay. */
enum status crew_hire(struct crew *crew, int rung, int count, struct error *error);

/* One that has been hired. */
struct worker *crew_worker(struct crew *crew, int rung, int index);

/* Once no job is left. */
void crew_dismiss(struct crew *crew);

#endif
